#include "analysis/timeline.h"

#include "analysis/spool.h"
#include "analysis/unsampled.h"
#include "base/units.h"
#include "event/trigger.h"

/* A wake can come while its thread is still on the way to sleep, at most about this early. */
#define EARLY_WAKE_NS (50 * MICROSECOND)

#define EVENTS_LISTED 12

/* A state or a trigger whose end has yet to come. */
struct open_interval {
    struct event event; /* Of type 0 while the thread is in no known state. */
    uint64_t place;
    struct waker early_waker;
    uint64_t early_wake_ns;
};

struct timeline {
    const struct input *input;
    struct range range;
    enum timeline_order order;
    struct sink out;
    bool has_begun;
    VEC(struct open_interval) states; /* By thread. */
    struct map triggers; /* The open_intervals of those that have yet to end, by trigger_key(). */
    struct tracks *tracks;
    struct spool *spool;
    bool has_wanted_event; /* Some sample is of input->only_event. */
    struct intern other_events;
    struct unsampled *unsampled; /* NULL until the range has begun. */
    struct event_list losses;    /* Of CPU time, known only at the end. */
    size_t losses_sent;
};

static void send_point(void *context, const struct event *event)
{
    struct timeline *timeline = context;
    if (timeline->order == TIMELINE_BY_START)
        spool_append(timeline->spool, event);
    else
        sink_send(timeline->out, event);
}

static uint64_t place_slice(void *context, const struct event *slice)
{
    return spool_append(((struct timeline *)context)->spool, slice);
}

static void send_placed(void *context, const struct event *event, uint64_t place)
{
    struct timeline *timeline = context;
    if (timeline->order == TIMELINE_BY_START)
        spool_replace(timeline->spool, place, event);
    else
        sink_send(timeline->out, event);
}

struct timeline *timeline_new(const struct input *input, struct range range,
                              enum timeline_order order, struct sink out)
{
    struct timeline *timeline = must_calloc(1, sizeof *timeline);
    timeline->input = input;
    timeline->range = range;
    timeline->order = order;
    timeline->out = out;
    timeline->spool = spool_new();
    bool is_by_start = order == TIMELINE_BY_START;
    struct track_listener own = {is_by_start ? place_slice : NULL, send_placed, send_point,
                                 timeline};
    timeline->tracks = tracks_new(own, range.end_ns, !is_by_start);
    return timeline;
}

void timeline_divert_tracks(struct timeline *timeline, struct track_listener listener)
{
    tracks_free(timeline->tracks);
    timeline->tracks = tracks_new(listener, timeline->range.end_ns, false);
}

void timeline_free(struct timeline *timeline)
{
    map_each (entry, &timeline->triggers)
        free(entry->pointer);
    map_free(&timeline->triggers);
    vec_free(&timeline->states);
    tracks_free(timeline->tracks);
    spool_free(timeline->spool);
    intern_free(&timeline->other_events);
    unsampled_free(timeline->unsampled);
    vec_free(&timeline->losses);
    free(timeline);
}

struct range timeline_range(const struct input *input, struct range range)
{
    uint64_t start_ns = MIN(MAX(range.start_ns, input->info.start_ns), input->info.end_ns);
    return (struct range){start_ns, MAX(MIN(range.end_ns, input->info.end_ns), start_ns)};
}

static void keep_place(struct timeline *timeline, struct open_interval *open)
{
    if (timeline->order == TIMELINE_BY_START)
        open->place = spool_append(timeline->spool, &(struct event){0});
}

static void begin(struct timeline *timeline, uint64_t start_ns)
{
    timeline->has_begun = true;
    timeline->unsampled = unsampled_new(start_ns);
    tracks_begin(timeline->tracks, start_ns);
    vec_each (open, &timeline->states) {
        if (open->event.type) {
            open->event.time_ns = start_ns;
            open->event.open_start = true;
            keep_place(timeline, open);
        }
    }
    map_each (entry, &timeline->triggers)
        keep_place(timeline, entry->pointer);
}

static void end_state(struct timeline *timeline, struct open_interval *open, uint64_t time_ns,
                      bool open_end)
{
    struct event *event = &open->event;
    uint64_t end_ns = MIN(time_ns, timeline->range.end_ns);
    if (event->type && timeline->has_begun && end_ns > event->time_ns) {
        event->dur_ns = end_ns - event->time_ns;
        event->open_end = open_end || time_ns > end_ns;
        unsampled_add(timeline->unsampled, event);
        send_placed(timeline, &open->event, open->place);
    }
    event->type = 0;
}

static void change_state(struct timeline *timeline, const struct event *event, bool in_range)
{
    struct open_interval *open = vec_at(&timeline->states, event->thread);
    if (event->open_start && open->event.type && open->event.state.state == event->state.state)
        return; /* Each chunk of a file begins by repeating every state. */
    end_state(timeline, open, event->time_ns, event->state.state == THREAD_UNKNOWN);
    if (event->state.state == THREAD_GONE)
        tracks_end_thread(timeline->tracks, event->thread, event->time_ns);
    if (event->state.state == THREAD_UNKNOWN || event->state.state == THREAD_GONE) {
        if (in_range)
            send_point(timeline, event);
    } else if (event->time_ns <= timeline->range.end_ns) {
        open->event = *event;
        if (event->state.state == THREAD_BLOCKED &&
            event->time_ns - open->early_wake_ns < EARLY_WAKE_NS)
            open->event.state.waker = open->early_waker;
        open->early_waker = (struct waker){0};
        if (in_range)
            keep_place(timeline, open);
    }
}

/* A wake may come after the range, for a wait inside it. */
static void note_wake(struct timeline *timeline, const struct event *wake)
{
    struct open_interval *open = vec_at(&timeline->states, wake->thread);
    struct waker waker = wake->wake.waker;
    if (open->event.type && open->event.state.state == THREAD_BLOCKED) {
        open->event.state.waker = waker;
    } else {
        open->early_waker = waker;
        open->early_wake_ns = wake->time_ns;
    }
}

/* A wait shows who kept it going only until it is known who ended it. */
static void note_blocker(struct timeline *timeline, const struct event *blocker)
{
    struct event_state *state = &vec_at(&timeline->states, blocker->thread)->event.state;
    if (state->state == THREAD_BLOCKED && !evidence_ends_wait(state->waker.evidence))
        state->waker = blocker->wake.waker;
}

static void end_trigger(struct timeline *timeline, struct open_interval *open, uint64_t time_ns,
                        bool open_end)
{
    struct event *event = &open->event;
    if (!timeline->has_begun) /* It was over before the range. */
        return;
    uint64_t end_ns = MAX(MIN(time_ns, timeline->range.end_ns), event->time_ns);
    event->dur_ns = end_ns - trigger_span(event).start_ns;
    event->open_end = open_end || time_ns > end_ns;
    send_placed(timeline, &open->event, open->place);
}

/* A trigger is kept if its span reaches into the range. If it fired outside, it is moved to the
 * edge. A second one with the same key ends the first, whose own end must have been lost. */
static void pair_trigger(struct timeline *timeline, const struct event *event, bool in_range,
                         uint64_t start_ns)
{
    struct open_interval *open = map_pointer(&timeline->triggers, trigger_key(event));
    if (open) {
        end_trigger(timeline, open, event->time_ns,
                    event->type == EVENT_TRIGGER || event->open_end);
        map_remove(&timeline->triggers, trigger_key(event));
        free(open);
    }
    uint64_t began_ns = trigger_span(event).start_ns, end_ns = timeline->range.end_ns;
    if (event->type != EVENT_TRIGGER || (!in_range && began_ns >= end_ns))
        return;
    open = must_calloc(1, sizeof *open);
    open->event = *event;
    open->event.time_ns = MAX(MIN(event->time_ns, end_ns), start_ns);
    open->event.trigger.lead_ns = open->event.time_ns - MAX(began_ns, start_ns);
    open->event.open_start |= began_ns < start_ns;
    if (timeline->has_begun)
        keep_place(timeline, open);
    map_set_pointer(&timeline->triggers, trigger_key(event), open);
}

static bool is_wanted(struct timeline *timeline, const struct event *event)
{
    if (event->type != EVENT_SAMPLE || !timeline->input->only_event)
        return true;
    bool matches = strcmp(event->sample.name, timeline->input->only_event) == 0;
    timeline->has_wanted_event |= matches;
    if (!timeline->has_wanted_event)
        intern_text(&timeline->other_events, event->sample.name);
    return matches;
}

static int check_wanted_event(const struct timeline *timeline, struct error *err)
{
    const struct input *input = timeline->input;
    if (!input->only_event || timeline->has_wanted_event)
        return 0;
    size_t count = timeline->other_events.entries.count;
    error_fill(err, false, "%s has no samples of '%s'; it has ", input->name, input->only_event);
    for (uint32_t id = 1; id <= MIN(count, EVENTS_LISTED); id++)
        error_fill(err, false, "%s%s%s", err->text, id > 1 ? ", " : "",
                   intern_get(&timeline->other_events, id));
    return error_set(err, "%s%s", err->text,
                     !count                  ? "none at all"
                     : count > EVENTS_LISTED ? " and more"
                                             : "");
}

static void accept(void *context, const struct event *event)
{
    struct timeline *timeline = context;
    uint64_t start_ns = MAX(timeline->range.start_ns, timeline->input->info.start_ns);
    if (!timeline->has_begun && event->time_ns >= start_ns)
        begin(timeline, start_ns);
    if (event_is_on_track(event)) {
        tracks_add(timeline->tracks, event);
        return;
    }
    bool in_range = timeline->has_begun && event->time_ns <= timeline->range.end_ns;
    if (in_range && event->type != EVENT_STATE)
        unsampled_add(timeline->unsampled, event);
    if (!is_wanted(timeline, event))
        return;
    if (event->type == EVENT_WAKE)
        note_wake(timeline, event);
    if (event->type == EVENT_STATE)
        change_state(timeline, event, in_range);
    else if (event->type == EVENT_WAIT_STACK) /* Like a wake, it may come after the range. */
        vec_at(&timeline->states, event->thread)->event.stack = event->stack;
    else if (event->type == EVENT_BLOCKER)
        note_blocker(timeline, event);
    else if (event->type == EVENT_WAIT_OBJECT)
        vec_at(&timeline->states, event->thread)->event.state.object = event->object;
    else if (event->type == EVENT_TRIGGER || event->type == EVENT_TRIGGER_END)
        pair_trigger(timeline, event, in_range, start_ns);
    else if (event->type != EVENT_THREAD && event->type != EVENT_DELAY &&
             event->type != EVENT_STINT && in_range)
        send_point(timeline, event);
}

struct sink timeline_sink(struct timeline *timeline)
{
    return (struct sink){accept, timeline};
}

static void send_losses_until(struct timeline *timeline, uint64_t time_ns)
{
    while (timeline->losses_sent < timeline->losses.count &&
           timeline->losses.items[timeline->losses_sent].time_ns <= time_ns)
        sink_send(timeline->out, &timeline->losses.items[timeline->losses_sent++]);
}

static void send_among_losses(void *context, const struct event *event)
{
    struct timeline *timeline = context;
    send_losses_until(timeline, event->time_ns);
    sink_send(timeline->out, event);
}

int timeline_finish(struct timeline *timeline, struct error *err)
{
    struct range range = timeline_range(timeline->input, timeline->range);
    if (!timeline->has_begun)
        begin(timeline, range.start_ns);
    vec_each (open, &timeline->states)
        end_state(timeline, open, range.end_ns, true);
    map_each (entry, &timeline->triggers)
        end_trigger(timeline, entry->pointer, range.end_ns, true);
    uint64_t left_out = tracks_finish(timeline->tracks, range.end_ns);
    if (left_out)
        send_point(
            timeline,
            &(struct event){.type = EVENT_LOSS,
                            .time_ns = range.end_ns,
                            .loss.count = left_out,
                            .loss.reason = "slices left out while a million others were open"});
    const struct input *input = timeline->input;
    timeline->losses = unsampled_losses(timeline->unsampled, &input->info, range.end_ns);
    if (check_wanted_event(timeline, err) < 0 ||
        spool_replay(timeline->spool, (struct sink){send_among_losses, timeline}, err) < 0)
        return -1;
    send_losses_until(timeline, UINT64_MAX);
    return 0;
}

static void send_to_all(void *context, const struct event *event)
{
    vec_each (timeline, (struct timelines *)context)
        accept(*timeline, event);
}

int timelines_read(struct timelines *timelines, struct input *input, struct error *err)
{
    int result = input_read(input,
                            timelines->count == 1 ? timeline_sink(timelines->items[0])
                                                  : (struct sink){send_to_all, timelines},
                            err);
    vec_each (timeline, timelines) {
        if (result == 0)
            result = timeline_finish(*timeline, err);
        timeline_free(*timeline);
    }
    vec_free(timelines);
    return result;
}

int timeline_read(struct input *input, struct range range, enum timeline_order order,
                  struct sink out, struct error *err)
{
    struct timelines timelines = {0};
    vec_push(&timelines, timeline_new(input, range, order, out));
    return timelines_read(&timelines, input, err);
}
