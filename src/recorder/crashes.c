/* A recorded process that dies of a signal is a trigger of its own kind. Its snapshots are a series
 * apart, so they use up nothing that the user's triggers are waiting for. */
#include "recorder/state.h"

/* Processes often die together, and share a snapshot. */
#define GATHER_NS (100 * MILLISECOND)
#define SHORTEST_INTERVAL_NS SECOND

/* So that a crash loop cannot fill the disk. --keep-slowest removes old files instead. Plain kills
 * are counted apart, since a program may deal them out as a matter of course. */
#define MAX_FILES 10

/* Debuggers and others fork a child to try something, and kill it at once. */
#define LONGEST_TRIAL_NS (100 * MILLISECOND)

/* These are how a user, a terminal, a service manager or a pipeline asks a program to end. */
static bool is_request(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT ||
           signal == SIGPIPE;
}

static void accept_death(void *context, const struct death *death)
{
    struct recorder *recorder = context;
    struct crashes *crashes = &recorder->crashes;
    bool is_plain_kill = death->signal == SIGKILL && death->out_of_memory == OOM_NO;
    bool is_maybe = death->out_of_memory == OOM_MAYBE, is_sure = death->out_of_memory == OOM_YES;
    bool is_trial = death->first_seen_ns > recorder->info.began_ns &&
                    death->time_ns < death->first_seen_ns + LONGEST_TRIAL_NS;
    /* A child may ask to be killed when its parent ends, and a PID namespace ends in that way. */
    if (is_request(death->signal) || (is_plain_kill && (is_trial || death->follows_parent)))
        return;
    crashes->has_fault |= !is_plain_kill;
    const char *abbreviation = sigabbrev_np(death->signal);
    char *name =
        abbreviation ? must_format("SIG%s", abbreviation) : must_format("signal %d", death->signal);
    struct arg args[] = {{"signal", .value = (uint64_t)death->signal},
                         {"out_of_memory", .value = is_sure},
                         {"maybe_out_of_memory", .value = true}};
    struct event event = {
        .type = EVENT_TRIGGER,
        .pid = death->pid,
        .tid = death->tid,
        .time_ns = MAX(death->time_ns, recorder->info.began_ns),
        .raw_stack = death->stack,
        .trigger = {MAX_TRIGGERS, name, "crash", 0, {args, COUNT_OF(args) - !is_maybe}}};
    struct event end = {EVENT_TRIGGER_END, .pid = event.pid, .tid = event.tid,
                        .time_ns = event.time_ns, .trigger.index = MAX_TRIGGERS};
    store_add(recorder->store, RV_STREAM_MARKS, &event);
    store_add(recorder->store, RV_STREAM_MARKS, &end);
    pending_add(&crashes->pending, &event, GATHER_NS);
    pending_add(&crashes->pending, &end, GATHER_NS);
    crashes->count++;
    if (!crashes->first)
        crashes->first =
            must_format("%s (%d) %s%s%s", death->name, death->pid,
                        is_sure ? "was killed for lack of memory" : "died of ", is_sure ? "" : name,
                        is_maybe ? ", perhaps for lack of memory" : "");
    free(name);
}

void crashes_open(struct recorder *recorder)
{
    recorder->crashes.exits = exits_new(accept_death, recorder);
}

char *crashes_headline(const struct crashes *crashes)
{
    size_t more = crashes->pending.count - 1;
    return more ? must_format("%s, and %s more died", crashes->first, format_count(more).text)
                : must_strdup(crashes->first);
}

static void clear(struct crashes *crashes)
{
    pending_clear(&crashes->pending);
    free(crashes->first);
    crashes->first = NULL;
    crashes->has_fault = false;
}

void crashes_save(struct recorder *recorder)
{
    struct crashes *crashes = &recorder->crashes;
    if (recorder->config.is_streamed) {
        saver_say(&recorder->saver, crashes_headline(crashes));
    } else if (recorder->options->keep_slowest ||
               crashes->file_counts[crashes->has_fault]++ < MAX_FILES) {
        if (!recorder->is_stopping)
            history_drain(recorder, true);
        saver_submit(&recorder->saver,
                     (struct save_job){SAVE_CRASH,
                                       history_snapshot(recorder, &crashes->pending, NULL),
                                       crashes_headline(crashes), .client = -1});
    } else {
        source_note(&recorder->host,
                    "only the first %d %s get a file of their own; with --keep-slowest, the "
                    "latest are kept",
                    MAX_FILES, crashes->has_fault ? "crashes" : "deaths by SIGKILL");
    }
    crashes->saved_at_ns = recorder->now_ns;
    clear(crashes);
}

void crashes_serve(struct recorder *recorder)
{
    struct crashes *crashes = &recorder->crashes;
    if (pending_is_due(&crashes->pending, recorder->now_ns) && !saver_is_behind(&recorder->saver) &&
        recorder->now_ns >= crashes->saved_at_ns + SHORTEST_INTERVAL_NS)
        crashes_save(recorder);
}

void crashes_free(struct crashes *crashes)
{
    exits_free(crashes->exits);
    clear(crashes);
}
