#include <errno.h>

#include "recorder/state.h"

#define FLUSH_NS (50 * MILLISECOND)

/* Two clocks that are read in turn can seem to differ by less than this. */
#define SHORTEST_SUSPEND_NS (10 * MILLISECOND)

static void accept_change(void *context, const struct task_change *change)
{
    struct recorder *recorder = context;
    exits_follow(recorder->crashes.exits, change);
    vec_each (source, &recorder->sources)
        if ((*source)->type->follow)
            (*source)->type->follow(*source, change);
}

static void accept_event(void *context, const struct event *event)
{
    struct recorder *recorder = context;
    bool is_trigger = event->type == EVENT_TRIGGER || event->type == EVENT_TRIGGER_END;
    bool is_late = is_trigger || event->type == EVENT_STINT;
    store_add(recorder->store, is_late ? RV_STREAM_MARKS : RV_STREAM_THREADS, event);
    recorder->trigger_count += event->type == EVENT_TRIGGER;
    if (is_trigger)
        snapshots_add_trigger(recorder, event);
    else if (event->type == EVENT_LOSS)
        recorder->loss_count += event->loss.count;
    else if (!is_late)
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

/* How long the machine has been suspended since it was booted. */
static uint64_t time_suspended_ns(void)
{
    struct clock_pair now = clock_correlate(CLOCK_MONOTONIC, CLOCK_BOOTTIME);
    return minus(now.other_ns, now.time_ns);
}

static void notice_suspend(struct recorder *recorder)
{
    uint64_t length_ns = minus(time_suspended_ns(), recorder->suspended_ns);
    if (length_ns < SHORTEST_SUSPEND_NS)
        return;
    recorder->suspended_ns += length_ns;
    char *reason = must_format(
        "suspends of the machine, for %s, %s", format_duration(length_ns).text,
        recorder->config.clock == CLOCK_BOOTTIME
            ? "which waits and triggers count as their own time"
            : "which the clock leaves out, so earlier times of day read that much too late");
    loss_send(recorder->host.sink, recorder->now_ns, 1, reason);
    free(reason);
}

static void notice_spool_failure(struct recorder *recorder)
{
    int cause = recorder->spool ? disk_spool_error(recorder->spool) : 0;
    if (!cause || recorder->has_spool_failed)
        return;
    recorder->has_spool_failed = true;
    source_note(&recorder->host, "the spool in %s is missing some history: %s; recording goes on",
                recorder->options->spool,
                cause == EBUSY ? "its disk is too slow" : strerror(cause));
}

void history_open(struct recorder *recorder)
{
    recorder->suspended_ns = time_suspended_ns();
    struct sink sink = {accept_event, recorder};
    recorder->store = store_new(clock_now_ns(recorder->config.clock), recorder->config.last_ns,
                                recorder->config.memory_bytes);
    if (recorder->spool)
        store_spool_to(recorder->store, recorder->spool);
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

uint64_t history_start_ns(const struct recorder *recorder, const struct pending *pending)
{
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
    exits_poll(recorder->crashes.exits, now_ns);
    target_send_notes(recorder->target);
    notice_suspend(recorder);
    notice_spool_failure(recorder);
    triggers_tick(recorder->triggers, now_ns);

    /* A call that is about to fire its trigger may be older than the window. */
    uint64_t longest_ns = 0;
    for (size_t i = 0; i < recorder->config.triggers.count; i++)
        if (triggers_limit_ns(recorder->triggers, i) != UINT64_MAX)
            longest_ns = MAX(longest_ns, triggers_limit_ns(recorder->triggers, i));
    store_advance(recorder->store, now_ns, minus(snapshots_start_ns(recorder), longest_ns));
}

struct recording_info history_info(const struct recorder *recorder)
{
    struct recording_info info = recorder->info;
    info.end_ns = recorder->now_ns;
    info.wall = clock_correlate(recorder->config.clock, CLOCK_REALTIME);
    return info;
}

struct snapshot *history_snapshot(struct recorder *recorder, const struct pending *pending,
                                  struct snapshot *earlier)
{
    struct recording_info info = history_info(recorder);
    info.start_ns = history_start_ns(recorder, pending);
    info.triggers_from_ns = pending->count ? pending->earliest_ns : 0;
    info.severity_ns = pending_severity_ns(pending, recorder->now_ns);
    return store_snapshot_again(recorder->store, &info, earlier);
}

void history_serve_dump(struct recorder *recorder)
{
    if (recorder->wants_dump)
        request_dump(recorder, -1, -1);
    recorder->wants_dump = false; /* Any that its drain found are in that dump. */
}
