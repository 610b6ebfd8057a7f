#include "recorder/recorder.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/say.h"
#include "recorder/state.h"
#include "recorder/timeslices.h"

/* Sets how long a wait must last to be sure of its stack being read from outside. */
#define TICK_NS (4 * MILLISECOND)

/* Most of a drain's cost is in waking with cold caches, so they are fewer where that loses nothing.
 */
#define STEADY_TICK_NS (20 * MILLISECOND)
#define TICKS_PER_LIMIT 8

#define STATUS_LINE_NS (250 * MILLISECOND)
#define IDLE_TICK_NS (750 * MILLISECOND)

/* How long a command may take to end before the user is told that we are waiting for it. */
#define QUIET_WAIT_MS 500

static void close_sources(struct recorder *recorder)
{
    channel_free(recorder->channel);
    recorder->channel = NULL;
    while (recorder->sources.count) { /* One that is closed must not be told of a trigger. */
        struct source *source = recorder->sources.items[--recorder->sources.count];
        source->type->close(source);
    }
    vec_free(&recorder->sources);
    recorder->trigger_failed |= recorder->triggers && triggers_have_failed(recorder->triggers);
    target_free(recorder->target);
    triggers_free(recorder->triggers);
    recorder->target = NULL;
    recorder->triggers = NULL;
}

/* The command is running by now, so a wrong name is no reason to fail. */
static void check_late(struct recorder *recorder)
{
    struct error err;
    recorder->check_at_ns = 0;
    if (check_sources(recorder, &err) < 0)
        source_note(&recorder->host, "%s", err.text);
}

/* Returns the first signal that asks the recorder to stop, or 0. */
static int take_signals(struct recorder *recorder, uint64_t woke_ns)
{
    for (int number; (number = signals_next(&recorder->signals));) {
        if (number == SIGTSTP) {
            terminal_restore(&recorder->terminal);
            vec_each (source, &recorder->sources)
                if ((*source)->type->suspend)
                    (*source)->type->suspend(*source);
            signals_suspend();
        } else if (number != SIGUSR1 && number != SIGUSR2) {
            return number;
        } else if (!recorder->sources.count) {
            say("the recording is over, so SIGUSR%d does nothing", number == SIGUSR1 ? 1 : 2);
        } else if (number == SIGUSR1) {
            free(request_mark(recorder, "", woke_ns));
        } else {
            request_dump(recorder, -1, -1);
        }
    }
    return 0;
}

static bool has_watchers(const struct recorder *recorder)
{
    return recorder->config.is_streamed || recorder->spool || isatty(STDERR_FILENO);
}

/* How long the next drain may wait. */
static uint64_t choose_tick_ns(const struct recorder *recorder)
{
    if (recorder->snapshots.pending.count || recorder->snapshots.closed.count ||
        recorder->crashes.pending.count || recorder->check_at_ns || recorder->saver.jobs_waiting)
        return TICK_NS;
    bool is_idle = false, is_steady = false, is_plain = true;
    vec_each (source, &recorder->sources) {
        if ((*source)->type->device)
            return TICK_NS;
        is_idle |= (*source)->is_idle;
        is_steady |= (*source)->is_steady;
        is_plain &= !(*source)->type->is_wanted && !(*source)->needs_every_tick;
    }
    if (is_idle)
        return has_watchers(recorder) ? STATUS_LINE_NS : IDLE_TICK_NS;
    uint64_t tick_ns = is_steady && is_plain ? STEADY_TICK_NS : TICK_NS;
    for (size_t i = 0; i < recorder->config.triggers.count; i++)
        tick_ns = MIN(tick_ns, triggers_limit_ns(recorder->triggers, i) / TICKS_PER_LIMIT);
    return MAX(tick_ns, TICK_NS);
}

/* Returns the signal that stopped it, or 0. */
static int run(struct recorder *recorder)
{
    enum { POLL_SIGNALS, POLL_TARGET, POLL_CONTROL, POLL_KEYS };
    VEC(struct pollfd) polled = {0};
    vec_push(&polled, (struct pollfd){.fd = recorder->signals.fd, .events = POLLIN});
    vec_push(&polled, (struct pollfd){.fd = recorder->roots.pidfd, .events = POLLIN});
    vec_push(&polled, (struct pollfd){.fd = recorder->control.fd, .events = POLLIN});
    vec_push(&polled, (struct pollfd){.fd = -1, .events = POLLIN});
    vec_push(&polled, (struct pollfd){.fd = channel_fd(recorder->channel), .events = POLLIN});
    vec_each (source, &recorder->sources)
        vec_push(&polled, (struct pollfd){.fd = (*source)->fd, .events = POLLIN});
    uint64_t duration_ns = recorder->options->duration_ns, shown_ns = recorder->now_ns;
    uint64_t stop_ns = duration_ns ? recorder->info.began_ns + duration_ns : UINT64_MAX;
    int signal = 0;
    ask_for_short_timeslices(); /* A wait may be over, and unread, if the drain is late. */
    while (!recorder->is_stopping) {
        polled.items[POLL_TARGET].fd = recorder->roots.pidfd;
        polled.items[POLL_KEYS].fd = terminal_key_fd(&recorder->terminal);
        uint64_t wait_ns = MIN(choose_tick_ns(recorder), minus(stop_ns, recorder->now_ns));
        ppoll(polled.items, polled.count, &(struct timespec){.tv_nsec = (long)wait_ns}, NULL);
        uint64_t woke_ns = clock_now_ns(recorder->config.clock);
        if (polled.items[POLL_KEYS].revents && terminal_read_key(&recorder->terminal))
            free(request_mark(recorder, "", woke_ns));
        if (polled.items[POLL_SIGNALS].revents)
            signal = take_signals(recorder, woke_ns);
        if (polled.items[POLL_CONTROL].revents)
            control_server_serve(&recorder->control, request_handle, recorder);
        history_drain(recorder, false);
        history_serve_dump(recorder);
        snapshots_serve(recorder);
        crashes_serve(recorder);
        if (recorder->check_at_ns && recorder->now_ns >= recorder->check_at_ns)
            check_late(recorder);
        if (recorder->now_ns - shown_ns >= STATUS_LINE_NS) {
            shown_ns = recorder->now_ns;
            request_status_line(recorder);
        }
        bool has_ended = polled.items[POLL_TARGET].revents && roots_has_ended(&recorder->roots);
        has_ended |= target_threads_have_ended(recorder->target);
        vec_each (source, &recorder->sources)
            has_ended |= (*source)->is_done;
        recorder->is_stopping |= signal || has_ended || recorder->now_ns >= stop_ns ||
                                 store_stream_error(recorder->store);
    }
    vec_free(&polled);
    return signal;
}

static void note_outcome(struct recorder *recorder)
{
    roots_reap(&recorder->roots);
    if (!recorder->roots.is_reaped || recorder->info.outcome)
        return;
    int status = recorder->roots.wait_status;
    recorder->info.outcome = must_strdup(WIFSIGNALED(status) ? "killed" : "exited");
    recorder->info.outcome_code =
        (uint64_t)(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
}

static void forward(const struct recorder *recorder, int signal)
{
    if (signal && recorder->roots.is_launched && !recorder->roots.is_reaped)
        signals_forward(&recorder->signals, signal, recorder->roots.pid);
}

/* The recording is over but the command is not, and it is not ours to end. */
static void outlive_command(struct recorder *recorder)
{
    struct pollfd polled[] = {{.fd = recorder->signals.fd, .events = POLLIN},
                              {.fd = recorder->roots.pidfd, .events = POLLIN}};
    for (int timeout_ms = QUIET_WAIT_MS; !recorder->info.outcome; note_outcome(recorder)) {
        if (poll(polled, COUNT_OF(polled), timeout_ms) == 0) {
            say("the recording is over; waiting for %s (%d) to end", target_name(recorder),
                recorder->roots.pid);
            timeout_ms = -1;
        }
        forward(recorder, take_signals(recorder, 0));
    }
}

static int finish(struct recorder *recorder, int signal)
{
    const struct saver *saver = &recorder->saver;
    const struct roots *roots = &recorder->roots;
    history_drain(recorder, true);
    if (recorder->check_at_ns)
        check_late(recorder);
    note_outcome(recorder);
    vec_each (pid, &roots->ids)
        exits_settle(recorder->crashes.exits, *pid, roots->is_reaped ? roots->wait_status : -1,
                     recorder->now_ns);
    history_serve_dump(recorder);
    terminal_close(&recorder->terminal);
    control_server_close(&recorder->control);
    forward(recorder, signal);
    /* Closing events takes a while, so a trigger's file goes first. */
    if (!snapshots_are_waiting(recorder))
        close_sources(recorder);
    snapshots_save_last(recorder, !signal && roots_may_have_failed(&recorder->roots));
    close_sources(recorder);
    saver_finish(&recorder->saver);
    if (recorder->spool) {
        struct recording_info info = history_info(recorder);
        store_spool_finish(recorder->store, &info);
    }
    vec_each (client, &recorder->stoppers)
        control_answer(*client, !saver->failed, saver->failed ? saver->failure.text : saver->message ?: "stopped");
    /* It is said here, since the command may run on for long. */
    if (saver->failed)
        say("%s", saver->failure.text);
    if (recorder->roots.is_launched && !recorder->info.outcome)
        outlive_command(recorder);
    if (recorder->roots.is_launched)
        saver_add_outcome(&recorder->saver, &recorder->info);
    return saver->failed || recorder->trigger_failed ? EXIT_FAILURE
           : recorder->roots.is_launched             ? roots_exit_status(&recorder->roots)
                                                     : 0;
}

int recorder_run(const struct record_options *options, struct error *err)
{
    struct recorder recorder = {.options = options,
                                .config = options->source,
                                .roots = {.pidfd = -1, .gate = -1},
                                .control = {.fd = -1}};
    signals_open(&recorder.signals);
    int result = start_recording(&recorder, err);
    if (result == 0)
        result = finish(&recorder, run(&recorder));
    terminal_close(&recorder.terminal);
    control_server_close(&recorder.control);
    close_sources(&recorder);
    saver_close(&recorder.saver);
    store_free(recorder.store);
    disk_spool_close(recorder.spool);
    signals_close(&recorder.signals);
    roots_close(&recorder.roots);
    crashes_free(&recorder.crashes);
    snapshots_free(&recorder.snapshots);
    vec_free(&recorder.stoppers);
    info_free(&recorder.info);
    return result;
}
