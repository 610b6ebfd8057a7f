#include "recorder/recorder.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/say.h"
#include "recorder/save.h"
#include "recorder/signals.h"
#include "recorder/target.h"

/* Sets how long a wait must last to be sure of its stack being read from outside. */
#define TICK_NS (4 * MILLISECOND)
#define FLUSH_NS (100 * MILLISECOND)

/* How long a command may take to end before the user is told that we are waiting for it. */
#define QUIET_WAIT_MS 500

struct recorder {
    const struct record_options *options;
    struct source_config config;
    struct source_host host;
    struct recording_info info;

    struct signals signals;
    struct target target;
    VEC(struct source *) sources;
    struct store *store;
    struct output output;

    uint64_t now_ns; /* The store has everything up to here. */
    bool stopping;
};

static void accept_event(void *context, const struct event *event)
{
    struct recorder *recorder = context;
    store_add(recorder->store, RV_STREAM_THREADS, event);
}

static void accept_note(void *context, const char *text)
{
    struct recorder *recorder = context;
    if (!info_add_note(&recorder->info, text))
        return;
    say("%s", text);
    store_stream_info(recorder->store, &recorder->info);
}

/* Each thread of the target takes descriptors, and the usual soft limit is for select()'s sake. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int find_target(struct recorder *recorder, struct error *err)
{
    const struct record_options *options = recorder->options;
    int result = options->command ? target_launch(&recorder->target, options->command,
                                                  &recorder->signals.original_mask,
                                                  strcmp(options->output, "-") == 0, err)
                                  : target_find(&recorder->target, options->process, err);
    signals_after_launch(&recorder->signals, recorder->target.is_launched);
    raise_descriptor_limit();
    return result;
}

static int open_sources(struct recorder *recorder, struct error *err)
{
    recorder->config.pid = recorder->target.pid;
    recorder->config.before_exec = recorder->target.is_launched;
    recorder->host =
        (struct source_host){{accept_event, recorder}, &recorder->info, accept_note, recorder};
    for (const struct source_type *const *type = source_types; *type; type++) {
        struct source *source = (*type)->open(&recorder->config, &recorder->host, err);
        if (!source)
            return -1;
        vec_push(&recorder->sources, source);
    }
    return 0;
}

static void close_sources(struct recorder *recorder)
{
    vec_each (source, &recorder->sources)
        (*source)->type->close(*source);
    vec_free(&recorder->sources);
}

static void announce(const struct recorder *recorder)
{
    const struct record_options *options = recorder->options;
    char *history = options->stream ? must_strdup("keeping everything")
                                    : must_format("keeping the last %s",
                                                  format_duration(options->last_ns).text);
    say("recording %s (%d): stacks at %" PRIu64 " Hz, scheduling; %s",
        options->command ? path_base(options->command[0]) : recorder->target.description,
        recorder->target.pid, recorder->config.sample_hz, history);
    free(history);
}

static int start(struct recorder *recorder, struct error *err)
{
    const struct record_options *options = recorder->options;
    struct recording_info *info = &recorder->info;
    clockid_t clock = recorder->config.clock;
    if (find_target(recorder, err) < 0 || output_check(options->output, err) < 0 ||
        (options->stream && output_open(&recorder->output, options->output, err) < 0))
        return -1;
    info_describe_machine(info);
    info->recorder = must_strdup("rearview " REARVIEW_VERSION);
    info->target = must_strdup(recorder->target.description);
    info->target_pid = (uint64_t)recorder->target.pid;
    info->clock = must_strdup(clock_name(clock));
    info->wall = clock_correlate(clock, CLOCK_REALTIME);
    recorder->store = store_new(clock_now_ns(clock), options->last_ns, options->memory_bytes);
    if (open_sources(recorder, err) < 0)
        return -1;
    recorder->now_ns = info->began_ns = info->start_ns = clock_now_ns(clock);
    if (options->command && target_release(&recorder->target, options->command[0], err) < 0)
        return -1;
    if (options->stream) {
        if (output_publish(&recorder->output, err) < 0)
            return -1;
        store_stream_to(recorder->store, recorder->output.fd, info);
    }
    announce(recorder);
    return 0;
}

static uint64_t window_start_ns(const struct recorder *recorder)
{
    return MAX(minus(recorder->now_ns, recorder->options->last_ns), recorder->info.began_ns);
}

static void drain(struct recorder *recorder, bool thoroughly)
{
    uint64_t deadline_ns = clock_now_ns(recorder->config.clock) + FLUSH_NS, now_ns = UINT64_MAX;
    vec_each (source, &recorder->sources) {
        uint64_t until_ns = thoroughly ? (*source)->type->flush(*source, deadline_ns)
                                       : (*source)->type->drain(*source);
        now_ns = MIN(now_ns, until_ns);
    }
    recorder->now_ns = now_ns;
    store_advance(recorder->store, now_ns, window_start_ns(recorder));
}

static void forward_signals(struct recorder *recorder, int first)
{
    for (int number = first; number; number = signals_next(&recorder->signals))
        if (recorder->target.is_launched && !recorder->target.is_reaped)
            signals_forward(&recorder->signals, number, recorder->target.pid);
}

/* Returns the signal that stopped it, or 0. */
static int run(struct recorder *recorder)
{
    enum { POLL_SIGNALS, POLL_TARGET };
    VEC(struct pollfd) polled = {0};
    vec_push(&polled, (struct pollfd){.fd = recorder->signals.fd, .events = POLLIN});
    vec_push(&polled, (struct pollfd){.fd = recorder->target.pidfd, .events = POLLIN});
    vec_each (source, &recorder->sources)
        vec_push(&polled, (struct pollfd){.fd = (*source)->fd, .events = POLLIN});
    uint64_t duration_ns = recorder->options->duration_ns;
    uint64_t stop_ns = duration_ns ? recorder->info.began_ns + duration_ns : UINT64_MAX;
    int signal = 0;
    while (!recorder->stopping) {
        uint64_t wait_ns = MIN(TICK_NS, minus(stop_ns, recorder->now_ns));
        ppoll(polled.items, polled.count, &(struct timespec){.tv_nsec = (long)wait_ns}, NULL);
        if (polled.items[POLL_SIGNALS].revents)
            signal = signals_next(&recorder->signals);
        drain(recorder, false);
        recorder->stopping = signal || polled.items[POLL_TARGET].revents ||
                             recorder->now_ns >= stop_ns || store_stream_error(recorder->store);
    }
    vec_free(&polled);
    return signal;
}

static void note_outcome(struct recorder *recorder)
{
    target_reap(&recorder->target);
    if (!recorder->target.is_reaped || recorder->info.outcome)
        return;
    int status = recorder->target.wait_status;
    recorder->info.outcome = must_strdup(WIFSIGNALED(status) ? "killed" : "exited");
    recorder->info.outcome_code =
        (uint64_t)(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
}

static int save(struct recorder *recorder, struct error *err)
{
    const struct record_options *options = recorder->options;
    struct recording_info *info = &recorder->info;
    info->end_ns = recorder->now_ns;
    info->wall = clock_correlate(recorder->config.clock, CLOCK_REALTIME);
    if (options->stream) {
        store_stream_finish(recorder->store, info);
        errno = store_stream_error(recorder->store);
        if (errno) {
            output_failed(options->output, err);
            output_close(&recorder->output);
            return -1;
        }
        save_announce(&recorder->output, recorder->output.in_place ? -1 : recorder->output.fd,
                      options);
        return 0;
    }
    info->start_ns = window_start_ns(recorder);
    struct snapshot *snapshot = store_snapshot(recorder->store, info);
    int result = save_snapshot(snapshot, options->output, options, &recorder->output, err);
    snapshot_free(snapshot);
    return result;
}

/* The recording is over but the command is not, and it is not ours to end. */
static void outlive_command(struct recorder *recorder, const struct error *failure)
{
    struct pollfd polled[] = {{.fd = recorder->signals.fd, .events = POLLIN},
                              {.fd = recorder->target.pidfd, .events = POLLIN}};
    for (int timeout_ms = QUIET_WAIT_MS; !recorder->info.outcome; note_outcome(recorder)) {
        if (poll(polled, COUNT_OF(polled), timeout_ms) == 0) {
            if (failure)
                say("%s", failure->text);
            say("the recording is over; waiting for %s (%d) to end",
                path_base(recorder->options->command[0]), recorder->target.pid);
            timeout_ms = -1;
        }
        forward_signals(recorder, signals_next(&recorder->signals));
    }
    if (!failure && !recorder->options->convert)
        save_outcome(&recorder->output, &recorder->info);
}

static int record(struct recorder *recorder, struct error *err)
{
    int signal = run(recorder);
    note_outcome(recorder);
    drain(recorder, true);
    close_sources(recorder);
    forward_signals(recorder, signal);
    int result = save(recorder, err);
    if (!recorder->target.is_launched)
        return result;
    if (!recorder->info.outcome)
        outlive_command(recorder, result < 0 ? err : NULL);
    return result < 0 ? -1 : target_exit_status(&recorder->target);
}

int recorder_run(const struct record_options *options, struct error *err)
{
    struct recorder recorder = {.options = options, .config = options->source};
    signals_open(&recorder.signals);
    int result = start(&recorder, err);
    if (result == 0)
        result = record(&recorder, err);
    close_sources(&recorder);
    store_free(recorder.store);
    output_close(&recorder.output);
    signals_close(&recorder.signals);
    target_close(&recorder.target);
    info_free(&recorder.info);
    return result;
}
