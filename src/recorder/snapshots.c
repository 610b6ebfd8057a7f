/* Decides when triggers' snapshots are taken. Triggers join the pending snapshot until that is due.
 * It is then closed, and is saved once all its spans have ended. One whose span goes on for long is
 * saved early, in case it never ends, and again whenever one of its spans has. */
#include <errno.h>

#include "recorder/state.h"

/* A GPU runs a few frames behind its program. */
#define GPU_LAG_NS (100 * MILLISECOND)

/* Each holds on to the history of its moment. Past this many, the oldest stops waiting. */
#define MAX_CLOSED 4

/* How long an attached recorder that has its one snapshot stays for a span that does not end. */
#define LAST_WAIT_NS (30 * SECOND)

/* A mild snapshot is taken only to see whether its cause is new. That may use one part in so many
 * of a CPU, with a burst saved up for as long as this. Each also adds a chunk to the window. */
#define MILD_SHARE 20
#define MILD_BURST_NS (20 * SECOND)
#define MILD_LEAST_COST_NS (2 * MILLISECOND)

static bool takes_series(const struct recorder *recorder)
{
    return recorder->options->snapshots || recorder->options->keep_slowest;
}

static bool series_is_full(const struct recorder *recorder)
{
    uint64_t most = recorder->options->snapshots;
    return most && recorder->saver.numbered_count >= most;
}

void snapshots_add_trigger(struct recorder *recorder, const struct event *event)
{
    struct snapshots *snapshots = &recorder->snapshots;
    uint64_t after_ns = MAX(recorder->config.after_ns, recorder->expects_gpu ? GPU_LAG_NS : 0);
    /* A trigger also ends the last one of its thread, whose own end must have been lost. */
    bool is_late = false;
    vec_each (closed, &snapshots->closed) {
        if (pending_end(&closed->pending, event, after_ns)) {
            closed->save_at_ns = MIN(closed->save_at_ns, event->time_ns + PENDING_CAP_NS);
            is_late = event->type == EVENT_TRIGGER_END;
        }
    }
    if (is_late)
        return;
    vec_each (source, &recorder->sources)
        if ((*source)->type->freeze)
            (*source)->type->freeze(*source, event);
    pending_add(&snapshots->pending, event, after_ns);
}

uint64_t snapshots_start_ns(const struct recorder *recorder)
{
    uint64_t start_ns = history_start_ns(recorder, &recorder->snapshots.pending);
    start_ns = MIN(start_ns, history_start_ns(recorder, &recorder->crashes.pending));
    vec_each (closed, &recorder->snapshots.closed)
        start_ns = MIN(start_ns, history_start_ns(recorder, &closed->pending));
    return start_ns;
}

/* Sources that a trigger has stopped go on, unless another snapshot is waiting for them. */
static void thaw(struct recorder *recorder)
{
    vec_each (source, &recorder->sources)
        if ((*source)->type->thaw && !recorder->snapshots.pending.count)
            (*source)->type->thaw(*source);
}

static void submit(struct recorder *recorder, struct closed_snapshot *closed, bool is_early)
{
    struct snapshot *snapshot = history_snapshot(recorder, &closed->pending, closed->early);
    snapshot_free(closed->early);
    closed->early = is_early ? snapshot_retain(snapshot) : NULL;
    char *headline = pending_headline(&closed->pending, &recorder->config.triggers);
    saver_submit(&recorder->saver, (struct save_job){closed->kind, snapshot, headline, closed->id,
                                                     is_early, .client = -1});
}

static void forget(struct snapshots *snapshots, size_t index)
{
    pending_clear(&snapshots->closed.items[index].pending);
    snapshot_free(snapshots->closed.items[index].early);
    vec_remove(&snapshots->closed, index, 1);
}

static bool may_be_kept(const struct recorder *recorder, const struct pending *pending)
{
    uint64_t threshold_ns = recorder->saver.threshold_ns;
    return !threshold_ns || pending_severity_ns(pending, recorder->now_ns) > threshold_ns ||
           (recorder->options->keep_slowest > 1 &&
            recorder->now_ns >= recorder->snapshots.paid_until_ns);
}

static void pay(struct recorder *recorder, uint64_t cpu_ns)
{
    uint64_t *until_ns = &recorder->snapshots.paid_until_ns;
    *until_ns = MAX(*until_ns, minus(recorder->now_ns, MILD_BURST_NS)) + MILD_SHARE * cpu_ns;
}

/* A flush can copy hundreds of megabytes of trace, so it is done at most once in a round, and only
 * for a snapshot that may be kept. */
static void flush(struct recorder *recorder)
{
    if (recorder->snapshots.has_flushed)
        return;
    recorder->snapshots.has_flushed = true;
    uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    history_drain(recorder, true);
    /* It is paid for in the next round, so that this snapshot is not dropped on its account. */
    recorder->saver.analysis_ns +=
        clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns + MILD_LEAST_COST_NS;
}

static bool is_out_of_time(const struct recorder *recorder, const struct pending *pending)
{
    return !takes_series(recorder) && !recorder->config.command &&
           recorder->now_ns >= pending->deadline_ns - PENDING_CAP_NS + LAST_WAIT_NS;
}

/* Returns whether it is finished with. */
static bool serve_closed(struct recorder *recorder, struct closed_snapshot *closed, bool must_end)
{
    const struct pending *pending = &closed->pending;
    must_end |= is_out_of_time(recorder, pending);
    /* A pipe cannot be written twice. */
    bool is_early_due =
        recorder->now_ns >= closed->save_at_ns && pending->open.count &&
        (closed->kind != SAVE_OWN || !output_is_in_place(recorder->options->output));
    if (!must_end && !is_early_due && !pending_is_over(pending, recorder->now_ns))
        return false;
    bool is_wanted = closed->early || may_be_kept(recorder, pending);
    if (is_wanted)
        flush(recorder);
    bool is_last = must_end || pending_is_over(pending, recorder->now_ns);
    if (is_wanted)
        submit(recorder, closed, !is_last);
    /* One that is not yet slow enough to keep may become so. */
    closed->save_at_ns = is_wanted ? UINT64_MAX : recorder->now_ns + PENDING_CAP_NS;
    if (is_last || takes_series(recorder))
        thaw(recorder);
    return is_last;
}

/* With one snapshot to take, more are taken only while that one cannot be written. */
static bool wants_more(const struct recorder *recorder)
{
    return takes_series(recorder) ? !series_is_full(recorder)
                                  : !recorder->snapshots.has_own || recorder->saver.held_count;
}

static void close_pending(struct recorder *recorder)
{
    struct snapshots *snapshots = &recorder->snapshots;
    if (!wants_more(recorder)) {
        pending_clear(&snapshots->pending);
        thaw(recorder);
        return;
    }
    bool is_own = !takes_series(recorder) && !snapshots->has_own;
    snapshots->has_own |= is_own;
    vec_push(&snapshots->closed,
             (struct closed_snapshot){.pending = snapshots->pending,
                                      .kind = is_own ? SAVE_OWN : SAVE_NUMBERED,
                                      .id = ++snapshots->last_id,
                                      .save_at_ns = pending_open_since_ns(&snapshots->pending) +
                                                    PENDING_CAP_NS});
    snapshots->pending = (struct pending){0};
}

/* The stream has everything, so all that a trigger does is to end it. */
static bool only_streams(const struct recorder *recorder)
{
    return recorder->config.is_streamed && !takes_series(recorder);
}

void snapshots_serve(struct recorder *recorder)
{
    struct snapshots *snapshots = &recorder->snapshots;
    struct saver *saver = &recorder->saver;
    const struct pending *pending = &snapshots->pending;
    saver_tick(saver, recorder->now_ns);
    if (only_streams(recorder)) {
        recorder->is_stopping |= pending_is_over(pending, recorder->now_ns) ||
                                 (pending->count && is_out_of_time(recorder, pending));
        return;
    }
    if (saver_is_behind(saver))
        return; /* Meanwhile triggers join the pending snapshot. */
    snapshots->has_flushed = false;
    pay(recorder, atomic_exchange(&saver->analysis_ns, 0));
    if (pending_is_due(pending, recorder->now_ns) && wants_more(recorder) &&
        may_be_kept(recorder, pending))
        flush(recorder);
    if (pending_is_due(pending, recorder->now_ns)) /* Another trigger may have just joined it. */
        close_pending(recorder);
    for (size_t i = 0; i < snapshots->closed.count;) {
        if (serve_closed(recorder, &snapshots->closed.items[i], false))
            forget(snapshots, i);
        else
            i++;
    }
    if (snapshots->closed.count > MAX_CLOSED &&
        serve_closed(recorder, snapshots->closed.items, true))
        forget(snapshots, 0);
    recorder->is_stopping |= !snapshots->closed.count && !saver->jobs_waiting &&
                             !saver->held_count && !wants_more(recorder);
}

bool snapshots_are_waiting(const struct recorder *recorder)
{
    return recorder->snapshots.pending.count || recorder->snapshots.closed.count;
}

static void finish_stream(struct recorder *recorder, const struct pending *pending, char *headline)
{
    struct saver *saver = &recorder->saver;
    struct recording_info info = history_info(recorder);
    store_stream_finish(recorder->store, &info);
    saver_wait(saver);
    saver->own_has_outcome = info.outcome;
    errno = store_stream_error(recorder->store);
    if (!errno) {
        saver_announce_stream(saver, headline, pending->count ? pending->earliest_ns : 0);
        return;
    }
    saver->failed = output_failed(recorder->options->output, &saver->failure);
    rv_file_close(&saver->own);
    free(headline);
}

/* Saves those that are waiting, as they stand. Returns whether that made a new numbered file. */
static bool save_waiting(struct recorder *recorder)
{
    struct snapshots *snapshots = &recorder->snapshots;
    saver_wait(&recorder->saver);
    uint64_t numbered_before = recorder->saver.numbered_count;
    if (snapshots->pending.count && !only_streams(recorder))
        close_pending(recorder);
    for (; snapshots->closed.count; forget(snapshots, 0)) {
        struct closed_snapshot *closed = snapshots->closed.items;
        if (closed->early || may_be_kept(recorder, &closed->pending))
            submit(recorder, closed, false);
    }
    if (takes_series(recorder))
        saver_wait(&recorder->saver);
    return recorder->saver.numbered_count > numbered_before;
}

void snapshots_save_last(struct recorder *recorder, bool target_may_have_failed)
{
    struct snapshots *snapshots = &recorder->snapshots;
    struct saver *saver = &recorder->saver;
    const struct pending *pending = &snapshots->pending;
    bool has_taken_last = save_waiting(recorder);
    /* After a series, the last seconds matter only if they may show a crash, or hold markers. */
    bool is_dull = takes_series(recorder) && recorder->trigger_count && !target_may_have_failed &&
                   !recorder->mark_count;
    bool is_saved = snapshots->has_own || has_taken_last || series_is_full(recorder);
    bool saves_own = recorder->config.is_streamed || !(is_saved || is_dull);
    /* The next run replaces the recording's own file, but goes on with a series. */
    const struct crashes *crashes = &recorder->crashes;
    if (crashes->pending.count && (takes_series(recorder) || !saves_own))
        crashes_save(recorder);
    if (!saves_own)
        return;
    char *headline = NULL;
    bool caught_nothing = false;
    if (pending->count) {
        headline = pending_headline(pending, &recorder->config.triggers);
    } else if (crashes->pending.count) {
        headline = crashes_headline(crashes);
        pending = &crashes->pending;
    } else if (recorder->config.triggers.count && !recorder->trigger_count) {
        headline = must_strdup("no trigger fired");
        caught_nothing = true;
    }
    if (recorder->config.is_streamed)
        finish_stream(recorder, pending, headline);
    else
        saver_submit(saver, (struct save_job){SAVE_OWN, history_snapshot(recorder, pending, NULL),
                                              headline, .client = -1, caught_nothing});
}

void snapshots_free(struct snapshots *snapshots)
{
    pending_clear(&snapshots->pending);
    vec_free(&snapshots->closed);
}
