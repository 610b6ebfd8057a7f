#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/say.h"
#include "base/text.h"
#include "recorder/state.h"
#include "source/inprocess/timebase.h"
#include "target/loader_stop.h"

/* How long a command that ptrace cannot stop is given to load its libraries. */
#define LOADING_NS (200 * MILLISECOND)

/* Free descriptors: to open the sources, and then to read the target and save snapshots. Without
 * them, a file that cannot be opened would pass for one that is absent or forbidden. */
#define DESCRIPTORS_TO_START 64
#define DESCRIPTORS_TO_RUN 16

const char *target_name(const struct recorder *recorder)
{
    return recorder->config.command ? path_base(recorder->config.command[0])
                                    : recorder->roots.description;
}

static int start_command(struct recorder *recorder, struct error *err)
{
    const struct record_options *options = recorder->options;
    const struct scope *scope = &recorder->config.scope;
    struct launch_environment environment = {0};
    int result = 0;
    vec_each (source, &recorder->config.sources)
        if (result == 0 && source->type->prepare)
            result = source->type->prepare(&environment, err);
    /* With the other scopes a command only says for how long to record, and needs the channel only
     * if a source has put code into it. */
    bool is_in_scope =
        scope->kind == SCOPE_PROCESSES || (scope->kind == SCOPE_SYSTEM && !scope->cpus.count);
    if (is_in_scope || environment.settings.count)
        channel_export(recorder->channel, &environment, is_in_scope);
    if (result == 0)
        result =
            roots_launch(&recorder->roots, recorder->config.command, &environment,
                         &recorder->signals.original_mask, strcmp(options->output, "-") == 0, err);
    launch_environment_free(&environment);
    return result;
}

/* Every fork is here, before there are threads, and before anything that the command must not
 * inherit. */
static int find_target(struct recorder *recorder, struct error *err)
{
    const struct record_options *options = recorder->options;
    struct roots *roots = &recorder->roots;
    struct source_config *config = &recorder->config;
    int result =
        recorder->config.command
            ? start_command(recorder, err)
            : roots_find_all(roots, options->attach, config->scope.kind == SCOPE_THREADS, err);
    if (options->scope_name) {
        free(roots->description);
        roots->description = must_strdup(options->scope_name);
    } else {
        config->scope.ids = roots->ids;
        config->pid = roots->pid;
        config->before_exec = roots->is_launched;
    }
    signals_after_launch(&recorder->signals, recorder->roots.is_launched);
    terminal_open(&recorder->terminal, !recorder->config.command);
    file_raise_limit(); /* Each thread of the target takes descriptors. */
    return result;
}

static int check_descriptors(size_t count, struct error *err)
{
    if (file_has_room(count))
        return 0;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return error_set(err,
                     "too many open files: the limit of %ju leaves too few to record with; raise "
                     "it as root with ulimit -n",
                     (uintmax_t)limit.rlim_cur);
}

static int open_output(struct recorder *recorder, struct error *err)
{
    const char *path = recorder->options->output;
    struct rv_file *own = &recorder->saver.own;
    if (roots_check_output(&recorder->roots, recorder->config.command, path, err) < 0 ||
        output_check(path, err) < 0 ||
        (recorder->config.is_streamed && output_open(&own->output, path, err) < 0))
        return -1;
    own->fd = own->output.fd;
    return 0;
}

static int open_spool(struct recorder *recorder, struct error *err)
{
    const char *path = recorder->options->spool;
    if (path)
        recorder->spool =
            disk_spool_open(path, recorder->config.memory_bytes, recorder->config.last_ns, err);
    return path && !recorder->spool ? -1 : 0;
}

/* Limits are left out, so that a restart with another one goes on with the same files. */
static char *name_series(const struct recorder *recorder)
{
    char *name = text_valid(recorder->info.program);
    for (size_t i = 0; i < recorder->config.triggers.count; i++) {
        const struct trigger_spec *spec = &recorder->config.triggers.items[i];
        char *longer = must_format("%s --%s %s", name, spec->type->option, spec->name);
        free(name);
        name = text_valid(longer);
        free(longer);
    }
    return name;
}

static int open_control(struct recorder *recorder, struct error *err)
{
    const char *name = recorder->options->name;
    if (control_server_open(&recorder->control, name ?: target_name(recorder), !name, err) == 0)
        return 0;
    if (!name)
        say("%s; so mark, dump, status and stop will not reach this recorder, though signals will",
            err->text);
    return name ? -1 : 0;
}

static void describe_recording(struct recorder *recorder)
{
    struct recording_info *info = &recorder->info;
    info_describe_machine(info);
    info->recorder = must_strdup("rearview " REARVIEW_VERSION);
    info->target = must_strdup(recorder->roots.description);
    info->program = must_strdup(recorder->options->scope_name ?: target_name(recorder));
    info->target_pid = (uint64_t)recorder->config.pid;
    info->clock = must_strdup(clock_name(recorder->config.clock));
    info->wall = clock_correlate(recorder->config.clock, CLOCK_REALTIME);
}

static int open_sources(struct recorder *recorder, bool last, struct error *err)
{
    vec_each (chosen, &recorder->config.sources) {
        if (chosen->type->opens_last != last)
            continue;
        struct source *source = chosen->type->open(&recorder->config, &recorder->host, err);
        if (!source)
            return -1;
        vec_push(&recorder->sources, source);
    }
    return 0;
}

int check_sources(struct recorder *recorder, struct error *err)
{
    vec_each (source, &recorder->sources)
        if ((*source)->type->check && (*source)->type->check(*source, err) < 0)
            return -1;
    return 0;
}

static void begin_now(struct recorder *recorder)
{
    recorder->now_ns = clock_now_ns(recorder->config.clock);
    triggers_start(recorder->triggers, recorder->now_ns);
    recorder->info.began_ns = recorder->info.start_ns = recorder->now_ns;
}

static void drain_once(void *recorder)
{
    history_drain(recorder, false);
}

static bool awaits_code(void *context)
{
    struct recorder *recorder = context;
    history_drain(recorder, false);
    /* The time for which the command is held is not its own. */
    triggers_start(recorder->triggers, recorder->now_ns);
    /* A sampler that polls sets no breakpoints, and the timer will not start in a traced program.
     */
    return !recorder->info.state_tick_ns && triggers_await_code(recorder->triggers);
}

static int launch(struct recorder *recorder, struct error *err)
{
    struct roots *roots = &recorder->roots;
    bool has_functions = triggers_name_functions(&recorder->config.triggers);
    bool is_stopped = has_functions && loader_stop_begin(roots->pid);
    const char *why_not = is_stopped
                              ? "the program could not be held (setuid, slow to load, or signalled)"
                              : "ptrace is not allowed here";
    begin_now(recorder);
    roots_release(roots);
    is_stopped = is_stopped && loader_stop_run(roots->pid, drain_once, recorder);
    if (roots_confirm(roots, recorder->config.command[0], err) < 0)
        return -1;
    if (is_stopped && check_sources(recorder, err) < 0) {
        kill(roots->pid, SIGKILL);
        waitpid(roots->pid, NULL, 0);
        return -1;
    }
    if (is_stopped) {
        begin_now(recorder);
        loader_stop_follow(roots->pid, awaits_code, recorder);
    }
    if (has_functions && !is_stopped) {
        source_note(&recorder->host,
                    "%s, so calls in the command's first milliseconds may be missed", why_not);
        recorder->check_at_ns = recorder->info.began_ns + LOADING_NS;
    }
    return 0;
}

static int attach(struct recorder *recorder, struct error *err)
{
    int result = check_sources(recorder, err);
    begin_now(recorder);
    return result;
}

static char *describe_ids(const struct recorder *recorder)
{
    const struct pid_list *ids = &recorder->roots.ids;
    bool are_threads = recorder->config.scope.kind == SCOPE_THREADS;
    char more[40] = "";
    if (ids->count > 1)
        snprintf(more, sizeof more, " and %zu more", ids->count - 1);
    return must_format("%s (%s%d%s)", target_name(recorder), are_threads ? "thread " : "",
                       ids->items[0], more);
}

static void announce(struct recorder *recorder)
{
    const struct record_options *options = recorder->options;
    char *history =
        recorder->config.is_streamed
            ? must_strdup("everything")
            : must_format("the last %s", format_duration(recorder->config.last_ns).text);
    char *who = options->scope_name ? must_strdup(options->scope_name) : describe_ids(recorder);
    char *what = recorder->config.scope.kind == SCOPE_NONE ? must_strdup("counters and contexts")
                 : recorder->info.sample_hz
                     ? must_format("stacks at %" PRIu64 " Hz, scheduling", recorder->info.sample_hz)
                 : recorder->info.sample_event
                     ? must_format("stacks on %s, scheduling", recorder->info.sample_event)
                     : must_strdup("stacks of waits, scheduling");
    saver_say(&recorder->saver, must_format("recording %s: %s; keeping %s", who, what, history));
    free(who);
    free(what);
    if (terminal_key_fd(&recorder->terminal) >= 0)
        saver_say(&recorder->saver, must_strdup("any key sets a marker; Ctrl-C saves and leaves"));
    free(history);
}

int start_recording(struct recorder *recorder, struct error *err)
{
    const struct record_options *options = recorder->options;
    recorder->channel = channel_new(timebase_best_clock());
    int result = find_target(recorder, err); /* It raises the limit, but may fail for want of it. */
    if (check_descriptors(DESCRIPTORS_TO_START, err) < 0 || result < 0 ||
        open_output(recorder, err) < 0 || open_control(recorder, err) < 0 ||
        open_spool(recorder, err) < 0)
        return -1;
    describe_recording(recorder);
    saver_open(&recorder->saver, options, name_series(recorder));
    crashes_open(recorder);
    history_open(recorder);
    if (open_sources(recorder, false, err) < 0 || open_sources(recorder, true, err) < 0 ||
        check_descriptors(DESCRIPTORS_TO_RUN, err) < 0 ||
        (recorder->config.command ? launch : attach)(recorder, err) < 0)
        return -1;
    if (recorder->config.is_streamed) {
        if (output_publish(&recorder->saver.own.output, err) < 0)
            return -1;
        store_stream_to(recorder->store, recorder->saver.own.fd, &recorder->info);
    }
    if (recorder->spool)
        store_stream_info(recorder->store, &recorder->info);
    request_status_line(recorder);
    announce(recorder);
    return 0;
}
