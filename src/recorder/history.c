#include <errno.h>

#include "recorder/state.h"

#define FLUSH_NS (50 * MILLISECOND)

/* A GPU runs a few frames behind its program. */
#define GPU_LAG_NS (100 * MILLISECOND)

static void accept_trigger(struct recorder *recorder, const struct event *event)
{
    vec_each (source, &recorder->sources)
        if ((*source)->type->freeze)
            (*source)->type->freeze(*source, event);
    pending_add(&recorder->pending, event,
                MAX(recorder->config.after_ns, recorder->expects_gpu ? GPU_LAG_NS : 0));
}

static void accept_change(void *context, const struct task_change *change)
{
    vec_each (source, &((struct recorder *)context)->sources)
        if ((*source)->type->follow)
            (*source)->type->follow(*source, change);
}

static void accept_event(void *context, const struct event *event)
{
    struct recorder *recorder = context;
    bool is_trigger = event->type == EVENT_TRIGGER || event->type == EVENT_TRIGGER_END;
    store_add(recorder->store, is_trigger ? RV_STREAM_MARKS : RV_STREAM_THREADS, event);
    recorder->trigger_count += event->type == EVENT_TRIGGER;
    if (is_trigger)
        accept_trigger(recorder, event);
    else if (event->type == EVENT_LOSS)
        recorder->loss_count += event->loss.count;
    else
        triggers_observe(recorder->triggers, event);
}

static void accept_note(void *context, const char *text)
{
    struct recorder *recorder = context;
    if (!info_add_note(&recorder->info, text))
        return;
    saver_say(&recorder->saver, must_strdup(text));
    store_stream_info(recorder->store, &recorder->info);
}

static bool accept_block(void *context, const struct raw_block *block)
{
    struct recorder *recorder = context;
    recorder->loss_count += block->loss_count;
    return store_keep_block(recorder->store, block);
}

static void accept_definition(void *context, const struct raw_definition *definition)
{
    store_define(((struct recorder *)context)->store, definition);
}

static void drop_blocks(void *context, const char *format)
{
    store_drop_blocks(((struct recorder *)context)->store, format);
}

static void accept_mark(void *context, const char *name, uint64_t time_ns)
{
    free(request_mark(context, name, time_ns));
}

static void accept_dump(void *context)
{
    ((struct recorder *)context)->wants_dump = true;
}

static void expect_gpu(void *context)
{
    ((struct recorder *)context)->expects_gpu = true;
}

void history_open(struct recorder *recorder)
{
    struct sink sink = {accept_event, recorder};
    recorder->store = store_new(clock_now_ns(recorder->config.clock), recorder->config.last_ns,
                                recorder->config.memory_bytes);
    struct note_sink notes = {accept_note, recorder};
    recorder->target = target_new(&recorder->config.scope,
                                  (struct task_outputs){sink, notes, accept_change, recorder},
                                  recorder->config.clock);
    recorder->triggers = triggers_new(&recorder->config.triggers, sink, notes);
    recorder->host = (struct source_host){.sink = sink,
                                          .info = &recorder->info,
                                          .channel = recorder->channel,
                                          .target = recorder->target,
                                          .triggers = recorder->triggers,
                                          .notes = notes,
                                          .keep_block = accept_block,
                                          .define = accept_definition,
                                          .drop_blocks = drop_blocks,
                                          .mark = accept_mark,
                                          .dump = accept_dump,
                                          .expect_gpu = expect_gpu,
                                          .context = recorder};
}

uint64_t history_start_ns(const struct recorder *recorder)
{
    const struct pending *pending = &recorder->pending;
    uint64_t start_ns =
        minus(pending->count ? pending->earliest_ns : recorder->now_ns, recorder->config.last_ns);
    if (recorder->mark_count)
        start_ns = MIN(start_ns, recorder->first_mark_ns);
    start_ns = MAX(start_ns, recorder->info.began_ns);
    return pending->count ? MIN(start_ns, pending->earliest_cause_ns) : start_ns;
}

void history_drain(struct recorder *recorder, bool thoroughly)
{
    uint64_t start_ns = clock_now_ns(recorder->config.clock), now_ns = UINT64_MAX;
    uint64_t deadline_ns = thoroughly ? start_ns + FLUSH_NS : 0;
    channel_serve(recorder->channel, start_ns);
    vec_each (source, &recorder->sources) {
        const struct source_type *type = (*source)->type;
        uint64_t until_ns = thoroughly && type->flush ? type->flush(*source, deadline_ns)
                            : type->drain             ? type->drain(*source)
                                                      : UINT64_MAX;
        now_ns = MIN(now_ns, until_ns);
    }
    recorder->now_ns = now_ns;
    triggers_tick(recorder->triggers, now_ns);

    /* A call that is about to fire its trigger may be older than the window. */
    uint64_t longest_ns = 0;
    for (size_t i = 0; i < recorder->config.triggers.count; i++)
        longest_ns = MAX(longest_ns, recorder->config.triggers.items[i].limit_ns);
    store_advance(recorder->store, now_ns, minus(history_start_ns(recorder), longest_ns));
}

/* It shares the recorder's strings. */
static struct recording_info info_until_now(const struct recorder *recorder)
{
    struct recording_info info = recorder->info;
    info.end_ns = recorder->now_ns;
    info.wall = clock_correlate(recorder->config.clock, CLOCK_REALTIME);
    return info;
}

struct snapshot *history_snapshot(struct recorder *recorder)
{
    struct recording_info info = info_until_now(recorder);
    info.start_ns = history_start_ns(recorder);
    return store_snapshot(recorder->store, &info);
}

static bool takes_series(const struct recorder *recorder)
{
    return recorder->options->snapshots || recorder->options->keep_slowest;
}

static struct save_job job_for_pending(const struct recorder *recorder)
{
    const struct pending *pending = &recorder->pending;
    return (struct save_job){
        .headline = pending->count ? pending_headline(pending, &recorder->config.triggers) : NULL,
        .triggers_from_ns = pending->count ? pending->earliest_ns : UINT64_MAX,
        .client = -1,
    };
}

/* Returns whether it was wanted. */
static bool save_numbered(struct recorder *recorder)
{
    const struct record_options *options = recorder->options;
    char *obsolete;
    char *path = series_next(&recorder->series, options->output, options->keep_slowest,
                             pending_severity_ns(&recorder->pending, recorder->now_ns), &obsolete);
    if (path) {
        struct save_job job = job_for_pending(recorder);
        job.path = path;
        job.obsolete = obsolete;
        job.snapshot = history_snapshot(recorder);
        saver_submit(&recorder->saver, job);
    }
    pending_clear(&recorder->pending);
    vec_each (source, &recorder->sources)
        if ((*source)->type->thaw)
            (*source)->type->thaw(*source);
    return path;
}

static bool series_is_full(const struct recorder *recorder)
{
    return recorder->options->snapshots && recorder->series.count >= recorder->options->snapshots;
}

void history_serve_dump(struct recorder *recorder)
{
    if (recorder->wants_dump)
        request_dump(recorder, -1, -1);
    recorder->wants_dump = false; /* Any that its drain found are in that dump. */
}

void history_serve_triggers(struct recorder *recorder)
{
    if (!pending_is_due(&recorder->pending, recorder->now_ns))
        return;
    /* A flush can copy hundreds of megabytes of trace, which is wasted on a snapshot that is not
     * slow enough to keep. */
    if (series_wants(&recorder->series, recorder->options->keep_slowest,
                     pending_severity_ns(&recorder->pending, recorder->now_ns)))
        history_drain(recorder, true);
    if (!pending_is_due(&recorder->pending, recorder->now_ns))
        return; /* Another has just joined it. */
    if (takes_series(recorder))
        save_numbered(recorder);
    recorder->is_stopping |= !takes_series(recorder) || series_is_full(recorder);
}

static void finish_stream(struct recorder *recorder, struct save_job job)
{
    struct saver *saver = &recorder->saver;
    struct recording_info info = info_until_now(recorder);
    store_stream_finish(recorder->store, &info);
    if (!store_stream_error(recorder->store)) {
        saver_submit(saver, job);
        return;
    }
    saver_wait(saver);
    errno = store_stream_error(recorder->store);
    saver->failed = output_failed(job.path, &saver->failure);
    rv_file_close(&saver->last);
    free(job.path);
    free(job.headline);
}

void history_save_last(struct recorder *recorder, bool target_may_have_failed)
{
    const struct record_options *options = recorder->options;
    bool is_saved = series_is_full(recorder) ||
                    (takes_series(recorder) && recorder->pending.count && save_numbered(recorder));
    /* After a series, the last seconds matter only if they may show a crash, or hold markers. */
    bool is_dull = recorder->series.count && !target_may_have_failed && !recorder->mark_count;
    if (!recorder->config.is_streamed && (is_saved || is_dull))
        return;
    struct save_job job = job_for_pending(recorder);
    job.path = must_strdup(options->output);
    job.is_last = true;
    if (recorder->config.triggers.count && !recorder->trigger_count)
        job.headline = must_strdup("no trigger fired");
    if (recorder->config.is_streamed) {
        finish_stream(recorder, job);
    } else {
        job.snapshot = history_snapshot(recorder);
        saver_submit(&recorder->saver, job);
    }
}
