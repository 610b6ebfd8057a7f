#include "source/inprocess/frames.h"

#include "source/inprocess/slice_stream.h"

#define MAX_SERIES 64

struct frame_end {
    uint64_t time_ns, order;
    uint32_t series;
    pid_t tid;
    bool is_stop, is_unseen;
};

struct frame_series {
    struct slice_stream stream;
    struct slice_name name;
    uint64_t start_ns; /* Of the open frame, or 0. */
    pid_t last_tid;    /* That added an end. */
    pid_t tid;         /* That ended the last frame. */
    bool is_unseen;    /* The open frame began at some time before `start_ns`. */
    struct span span;
};

static void add_series(struct frames *frames, const char *name)
{
    uint64_t id = frames->series.count + 1;
    struct frame_series *series = must_calloc(1, sizeof *series);
    series->name.text = must_strdup(name);
    series->stream = (struct slice_stream){.host = frames->host,
                                           .number = id << 48 | frames->serial,
                                           .kind = STORED_FRAME,
                                           .pid = frames->pid,
                                           .group = "Frames",
                                           .name = series->name.text};
    vec_push(&frames->series, series);
}

static void push(struct frames *frames, uint32_t series, pid_t tid, uint64_t time_ns, bool is_stop)
{
    vec_push(&frames->ends,
             (struct frame_end){time_ns, frames->ends.count, series, tid, .is_stop = is_stop});
}

bool frames_add(struct frames *frames, const char *series, pid_t tid, uint64_t time_ns,
                bool is_stop)
{
    uint32_t index = 0;
    while (index < frames->series.count &&
           strcmp(frames->series.items[index]->name.text, series) != 0)
        index++;
    if (index == MAX_SERIES)
        return false;
    if (index == frames->series.count)
        add_series(frames, series);
    frames->series.items[index]->last_tid = tid;
    push(frames, index, tid, time_ns, is_stop);
    return true;
}

void frames_interrupt(struct frames *frames, pid_t tid, uint64_t time_ns)
{
    for (uint32_t i = 0; i < frames->series.count; i++) {
        struct frame_series *series = frames->series.items[i];
        if (series->last_tid != tid)
            continue;
        series->last_tid = 0;
        push(frames, i, tid, time_ns, true);
    }
}

void frames_stop(struct frames *frames, uint64_t time_ns)
{
    for (uint32_t i = 0; i < frames->series.count; i++)
        push(frames, i, 0, time_ns, true);
}

void frames_resume(struct frames *frames, const char *series, pid_t tid, uint64_t time_ns)
{
    frames_stop(frames, time_ns);
    if (frames_add(frames, series, tid, time_ns, false))
        vec_last(&frames->ends)->is_unseen = true;
}

static void show_begin(struct frame_series *series, pid_t tid)
{
    if (slice_stream_depth(&series->stream) || series->is_unseen)
        return;
    slice_stream_set_thread(&series->stream, series->start_ns, tid);
    slice_stream_begin(&series->stream, series->start_ns, &series->name);
}

static void end_frame(const struct frames *frames, struct frame_series *series,
                      const struct frame_end *end)
{
    uint64_t time_ns = MAX(end->time_ns, series->start_ns);
    if (series->start_ns && !end->is_stop) {
        show_begin(series, end->tid);
        series->span.tid = series->span.has_fired ? series->span.tid : end->tid;
        span_extend(&series->span, time_ns, NULL);
    }
    slice_stream_end(&series->stream, time_ns, end->is_stop);
    if (end->is_stop)
        span_drop(&series->span, time_ns);
    else
        span_cut(&series->span, time_ns);
    series->start_ns = end->is_stop ? 0 : time_ns;
    series->tid = end->tid;
    series->is_unseen = end->is_unseen;
    int trigger = trigger_list_find(&frames->config->triggers, SUBJECT_FRAME);
    if (series->start_ns && trigger >= 0)
        series->span = (end->is_unseen ? span_begin_unseen : span_begin)(
            frames->host->triggers, (size_t)trigger, frames->pid, end->tid, time_ns);
}

static int by_time(const void *a, const void *b)
{
    const struct frame_end *first = a, *second = b;
    return ORDER(first->time_ns, second->time_ns) ?: ORDER(first->order, second->order);
}

void frames_settle(struct frames *frames, const struct ring_drain *drain, bool stops)
{
    vec_sort(&frames->ends, by_time);
    vec_each (end, &frames->ends)
        end_frame(frames, frames->series.items[end->series], end);
    frames->ends.count = 0;
    vec_each (item, &frames->series) {
        struct frame_series *series = *item;
        if (stops)
            end_frame(frames, series,
                      &(struct frame_end){.time_ns = drain->settled_ns, .is_stop = true});
        if (series->start_ns && minus(drain->settled_ns, series->start_ns) >= FRAME_HANG_NS) {
            /* It may never end, and a streamed file has no place for a begin that is much later. */
            show_begin(series, series->tid);
            span_extend(&series->span, drain->settled_ns, NULL);
        }
        slice_stream_tick(&series->stream, drain);
    }
}

void frames_free(struct frames *frames)
{
    vec_each (series, &frames->series) {
        slice_stream_close(&(*series)->stream);
        free((*series)->name.text);
        free(*series);
    }
    vec_free(&frames->series);
    vec_free(&frames->ends);
}
