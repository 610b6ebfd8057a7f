#include "analysis/tracks.h"

#include "base/map.h"
#include "base/units.h"
#include "base/vec.h"

#define MAX_OPEN_SLICES (1u << 20) /* On all tracks together. */

struct open_slice {
    uint64_t start_ns, children_ns, token;
    uint64_t flow_in, flow_out;
    const char *name;
    struct arg *args; /* A copy, while the range has yet to begin. */
    uint32_t *nested; /* Its name's count in `nested`, or NULL. */
    uint32_t arg_count, function, thread;
    pid_t pid, tid;
    enum slice_kind kind;
    enum slice_role role;
    bool open_start, is_recursive;
};

struct lane {
    VEC(struct open_slice) open;
    uint64_t latest_ns;
    uint64_t left_out; /* Open, beneath those. */
    uint32_t track;
};

struct tracks {
    struct track_listener listener;
    uint64_t end_ns;
    bool finds_recursion, has_begun;

    VEC(struct lane) lanes;
    VEC(struct event) earlier_counters; /* By track. */
    struct map nested;                  /* By lane and name: how many are open, as a uint32_t. */
    size_t open_count;
    uint64_t left_out;
    struct event slice;
};

struct tracks *tracks_new(struct track_listener listener, uint64_t end_ns, bool finds_recursion)
{
    struct tracks *tracks = must_calloc(1, sizeof *tracks);
    *tracks = (struct tracks){listener, end_ns, .finds_recursion = finds_recursion};
    return tracks;
}

static struct arg *copy_args(struct args from)
{
    struct arg *args = must_calloc(from.count, sizeof *args);
    for (uint32_t i = 0; i < from.count; i++) {
        args[i] = from.items[i];
        args[i].text = args[i].kind == ARG_TEXT ? must_strdup(args[i].text) : NULL;
    }
    return args;
}

static void free_args(struct open_slice *open)
{
    for (uint32_t i = 0; open->args && i < open->arg_count; i++)
        free((char *)open->args[i].text);
    free(open->args);
    open->args = NULL;
}

/* One event is used again and again, since clearing it would cost more than all the rest. */
static struct event *describe(struct tracks *tracks, const struct lane *lane,
                              const struct open_slice *open)
{
    struct event *slice = &tracks->slice;
    slice->type = EVENT_SLICE;
    slice->time_ns = open->start_ns;
    slice->slice.depth = (uint32_t)(open - lane->open.items);
    slice->slice.name = open->name;
    slice->slice.function = open->function;
    slice->slice.kind = open->kind;
    slice->slice.role = open->role;
    slice->slice.track = lane->track;
    slice->thread = open->thread;
    slice->pid = open->pid;
    slice->tid = open->tid;
    slice->slice.flow_in = open->flow_in;
    slice->slice.flow_out = open->flow_out;
    slice->slice.args.count = open->arg_count;
    slice->open_start = open->open_start;
    slice->slice.is_recursive = open->is_recursive;
    return slice;
}

static void announce(struct tracks *tracks, const struct lane *lane, struct open_slice *open,
                     const struct arg *args)
{
    if (!tracks->listener.opened)
        return;
    struct event *slice = describe(tracks, lane, open);
    slice->slice.args.items = args;
    open->token = tracks->listener.opened(tracks->listener.context, slice);
}

void tracks_begin(struct tracks *tracks, uint64_t start_ns)
{
    tracks->has_begun = true;
    vec_each (lane, &tracks->lanes) {
        lane->latest_ns = start_ns;
        vec_each (open, &lane->open) {
            open->start_ns = start_ns;
            open->open_start = true;
            announce(tracks, lane, open, open->args);
            free_args(open);
        }
    }
    vec_each (counter, &tracks->earlier_counters) {
        counter->time_ns = start_ns;
        if (counter->type)
            tracks->listener.counted(tracks->listener.context, counter);
    }
    vec_free(&tracks->earlier_counters);
}

static uint32_t *count_of_name(struct tracks *tracks, const struct lane *lane, const char *name)
{
    uint64_t key = (uintptr_t)name ^ (uint64_t)(lane - tracks->lanes.items) * 0x9e3779b97f4a7c15u;
    return map_pointer(&tracks->nested, key) ?: map_object(&tracks->nested, key, sizeof(uint32_t));
}

static void open_slice(struct tracks *tracks, struct lane *lane, const struct event *begin)
{
    if (lane->left_out || tracks->open_count == MAX_OPEN_SLICES) {
        lane->left_out++;
        tracks->left_out += tracks->has_begun;
        return;
    }
    tracks->open_count++;
    lane->track = begin->slice.track;
    vec_reserve(&lane->open, lane->open.count + 1);
    struct open_slice *open = &lane->open.items[lane->open.count++];
    *open = (struct open_slice){.start_ns = begin->time_ns,
                                .flow_in = begin->slice.flow_in,
                                .flow_out = begin->slice.flow_out,
                                .name = begin->slice.name ?: "",
                                .arg_count = MIN(begin->slice.args.count, MAX_ARGS),
                                .function = begin->slice.function,
                                .thread = begin->thread,
                                .pid = begin->pid,
                                .tid = begin->tid,
                                .kind = begin->slice.kind,
                                .role = begin->slice.role,
                                .open_start = begin->open_start};
    if (tracks->finds_recursion) {
        open->nested = count_of_name(tracks, lane, open->name);
        open->is_recursive = (*open->nested)++;
    }
    if (tracks->has_begun)
        announce(tracks, lane, open, begin->slice.args.items);
    else if (begin->slice.args.count)
        open->args = copy_args(begin->slice.args);
}

static void close_slice(struct tracks *tracks, struct lane *lane, uint64_t time_ns, bool open_end)
{
    struct open_slice *open = vec_last(&lane->open);
    if (open->nested)
        --*open->nested;
    if (tracks->has_begun) {
        struct event *slice = describe(tracks, lane, open);
        slice->slice.args.items = NULL;
        slice->dur_ns = minus(time_ns, open->start_ns);
        slice->slice.self_ns = minus(slice->dur_ns, open->children_ns);
        slice->open_end = open_end;
        if (open > lane->open.items)
            open[-1].children_ns += slice->dur_ns;
        tracks->listener.closed(tracks->listener.context, slice, open->token);
    } else {
        free_args(open);
    }
    lane->open.count--;
    tracks->open_count--;
}

void tracks_add(struct tracks *tracks, const struct event *event)
{
    uint32_t track = event->type == EVENT_COUNTER ? event->counter.track : event->slice.track;
    if (event->time_ns > tracks->end_ns || (!track && !event->thread))
        return;
    if (event->type == EVENT_COUNTER) {
        if (!tracks->has_begun)
            *vec_at(&tracks->earlier_counters, track) = *event;
        else if (!event
                      ->open_start) /* That only repeats a value, for a window that starts later. */
            tracks->listener.counted(tracks->listener.context, event);
        return;
    }
    struct lane *lane = vec_at(&tracks->lanes, lane_of(event));
    lane->latest_ns = event->time_ns;
    if (event->type == EVENT_BEGIN)
        open_slice(tracks, lane, event);
    else if (lane->left_out)
        lane->left_out--;
    else if (lane->open.count)
        close_slice(tracks, lane, event->time_ns, event->open_end);
}

static void close_lane(struct tracks *tracks, struct lane *lane, uint64_t time_ns)
{
    while (lane->open.count)
        close_slice(tracks, lane, MAX(MIN(time_ns, tracks->end_ns), lane->latest_ns), true);
    lane->left_out = 0;
    vec_free(&lane->open);
}

void tracks_end_thread(struct tracks *tracks, uint32_t thread, uint64_t time_ns)
{
    for (size_t lane = (size_t)thread * 3 + 1; lane <= (size_t)thread * 3 + 2; lane++)
        if (lane < tracks->lanes.count)
            close_lane(tracks, &tracks->lanes.items[lane], time_ns);
}

uint64_t tracks_finish(struct tracks *tracks, uint64_t end_ns)
{
    vec_each (lane, &tracks->lanes)
        close_lane(tracks, lane, end_ns);
    return tracks->left_out;
}

void tracks_free(struct tracks *tracks)
{
    vec_each (lane, &tracks->lanes) {
        vec_each (open, &lane->open)
            free_args(open);
        vec_free(&lane->open);
    }
    vec_free(&tracks->lanes);
    vec_free(&tracks->earlier_counters);
    map_free_objects(&tracks->nested);
    free(tracks);
}
