#include "export/perfetto/landmarks.h"

#include <inttypes.h>

#include "base/units.h"
#include "event/trigger.h"

#define MARKER_TRACK track_uuid(TRACK_KIND_GLOBAL, GLOBAL_MARKERS)
#define TRIGGER_TRACK track_uuid(TRACK_KIND_GLOBAL, GLOBAL_TRIGGERS)
#define LOSS_TRACK track_uuid(TRACK_KIND_GLOBAL, GLOBAL_LOSS)
#define MARKER_GROUP track_uuid(TRACK_KIND_GLOBAL, GLOBAL_GROUP)
#define MARKER_SPAN_TRACK track_uuid(TRACK_KIND_GLOBAL, GLOBAL_SPANS)

static size_t begin_named(struct trace *trace, enum track_event_type type, uint64_t track,
                          uint64_t time_ns, const char *name)
{
    size_t event = trace_begin_event(trace, type, track, time_ns);
    proto_string(&trace->out, TRACK_EVENT_NAME, name);
    return event;
}

static void add_span(struct trace *trace, uint64_t track, struct range span, const char *name)
{
    trace_end_message(trace, begin_named(trace, SLICE_BEGIN, track, span.start_ns, name));
    trace_end_message(trace, trace_begin_event(trace, SLICE_END, track, span.end_ns));
}

static char *mark_label(const struct event *mark)
{
    return must_format(*mark->mark.name ? "%" PRIu64 ": %s" : "Marker %" PRIu64 "%s",
                       mark->mark.number, mark->mark.name);
}

static void add_mark(struct landmarks *landmarks, const struct event *mark)
{
    struct trace *trace = landmarks->trace;
    /* The UI buries a track with no parent among its miscellaneous ones. */
    trace_named_track(trace, MARKER_GROUP, 0, "Markers and spans");
    trace_named_track(trace, MARKER_TRACK, MARKER_GROUP, "Markers");
    char *label = mark_label(mark);
    if (landmarks->last_mark.type) {
        char *from = mark_label(&landmarks->last_mark),
             *name = must_format("%s \u2192 %s", from, label);
        /* On the markers' own track, a span would cover the marker that it starts at. */
        trace_named_track(trace, MARKER_SPAN_TRACK, MARKER_GROUP, "Spans between markers");
        add_span(trace, MARKER_SPAN_TRACK,
                 (struct range){landmarks->last_mark.time_ns, mark->time_ns}, name);
        free(from);
        free(name);
    }
    size_t instant = begin_named(trace, INSTANT, MARKER_TRACK, mark->time_ns, label);
    trace_number_arg(trace, "number", mark->mark.number);
    trace_text_arg(trace, "wall_clock", format_wall_time(mark->mark.unix_ns).text);
    trace_end_message(trace, instant);
    free(label);
    landmarks->last_mark = *mark;
}

/* The moment goes on a track for all triggers, and the span beside the thread's own stacks. */
static void add_trigger(struct trace *trace, const struct event *trigger)
{
    /* The UI leaves a track of this name at its top level. */
    trace_named_track(trace, TRIGGER_TRACK, 0, "Trace Triggers");
    char *name = must_format("--on-%s %s", trigger->trigger.kind, trigger->trigger.name);
    if (strcmp(trigger->trigger.kind, trigger->trigger.name) == 0)
        name[strlen("--on-") + strlen(trigger->trigger.kind)] = '\0';
    size_t instant = begin_named(trace, INSTANT, TRIGGER_TRACK, trigger->time_ns, name);
    trace_number_arg(trace, "tid", (uint32_t)trigger->tid);
    trace_args(trace, trigger_own_args(trigger));
    struct labels labels = trigger_labels(trigger);
    trace_args(trace, (struct args){labels.items, labels.count});
    trace_end_message(trace, instant);
    if (trigger->dur_ns && trigger->thread) {
        /* Two triggers' spans in one thread need not nest. */
        uint64_t track = track_uuid(TRACK_KIND_TRIGGER, (uint64_t)trigger->thread * MAX_TRIGGERS +
                                                            trigger->trigger.index % MAX_TRIGGERS);
        track += track_uuid(0, trigger->trigger.goroutine << 24); /* Nor need two goroutines'. */
        char *label =
            trigger_goroutine(trigger)
                ? must_format("goroutine %" PRIu64 " (trigger)", trigger_goroutine(trigger))
                : must_format("%s %d (trigger)",
                              trace->catalog->threads.items[trigger->thread].name, trigger->tid);
        trace_named_track(trace, track, track_uuid(TRACK_KIND_THREAD, trigger->thread), label);
        add_span(trace, track, trigger_span(trigger), name);
        free(label);
    }
    free(name);
}

static void add_loss(struct trace *trace, const struct event *loss)
{
    trace_named_track(trace, LOSS_TRACK, 0, "Loss");
    size_t instant = begin_named(trace, INSTANT, LOSS_TRACK, loss->time_ns, loss->loss.reason);
    trace_number_arg(trace, "count", loss->loss.count);
    if (loss->loss.cause)
        trace_number_arg(trace, "cpu_ns", loss->loss.cpu_ns);
    trace_end_message(trace, instant);
}

void landmarks_add(struct landmarks *landmarks, const struct event *event)
{
    if (event->type == EVENT_MARK)
        add_mark(landmarks, event);
    else if (event->type == EVENT_TRIGGER)
        add_trigger(landmarks->trace, event);
    else if (event->type == EVENT_LOSS)
        add_loss(landmarks->trace, event);
}
