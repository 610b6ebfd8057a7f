#include "analysis/index.h"

#include "analysis/slice_tables.h"
#include "analysis/timeline.h"
#include "base/units.h"

/* An exiting thread wakes its parent after the kernel has reported its end. A wake from its tid is
 * still put down to it for this long, and after that to some thread that was not recorded. */
#define LONGEST_EXIT_NS (100 * MILLISECOND)

NAMED_VEC(intervals, struct interval);

/* One thread's slices in one range, or those of one process's GPU queues. */
struct owner {
    struct intervals kept;
    struct slice_table tables[SLICE_KIND_END];
};

/* Slices are followed for each range apart, since their self times depend on where they are cut. */
struct part {
    const struct catalog *catalog;
    struct range range;
    pid_t tid;
    struct tracks *tracks;
    bool has_begun;
    struct {
        TABLE_OF(struct owner);
    } owners;
};

/* States and samples are kept once, however many ranges they are in. */
struct indexed_thread {
    struct intervals states, samples;
    VEC(struct wait) waits;
    VEC(struct clue) kept_clues;
    struct delays delays;
    bool is_seen, is_named, is_left_out;
    uint64_t end_ns; /* Zero while it lives. */

    /* Its state at the point that reading has reached, and the clues that have come in it. */
    enum thread_state state;
    uint64_t since_ns, runnable_ns;
    bool is_start_known;
    VEC(struct clue) clues;
    struct clue last_wake;
};

struct index {
    VEC(struct part) parts;
    VEC(struct indexed_thread) threads; /* By id. */
    size_t others_bytes;                /* Taken by the threads that no request names. */
    const struct catalog *catalog;
    uint64_t state_ends_ns; /* Of the state that the timeline is about to send. */
    uint64_t last_loss_ns;
    struct map latest_threads; /* By tid, at the point that reading has reached. */
    struct timeline *timeline;
    struct event_list stints;
};

static void add_slice(void *context, const struct event *event, uint64_t token)
{
    (void)token;
    struct part *part = context;
    const struct event_slice *slice = &event->slice;
    bool is_gpu = slice->kind == SLICE_GPU;
    uint32_t id = is_gpu ? (uint32_t)(event->pid ?: part->catalog->tracks.items[slice->track].pid)
                         : event->thread;
    struct owner *owner = table_at(&part->owners, map_pair(is_gpu, id));
    slice_tables_add(owner->tables, event);
    if (slice->role || (is_gpu && !slice->depth) ||
        event->dur_ns > (part->range.end_ns - part->range.start_ns) / INDEX_SLICE_DIVISOR)
        vec_push(
            &owner->kept,
            (struct interval){event->time_ns, event->dur_ns, {slice->name}, .role = slice->role});
}

static bool is_wanted(const struct index *index, uint32_t thread, struct range range)
{
    vec_each (part, &index->parts)
        if (range.start_ns <= part->range.end_ns && range.end_ns >= part->range.start_ns)
            return !index->threads.items[thread].is_left_out;
    return false;
}

static size_t counted_bytes(const struct indexed_thread *thread)
{
    return thread->is_named
               ? 0
               : (thread->states.count + thread->samples.count) * sizeof(struct interval) +
                     thread->waits.count * sizeof(struct wait) +
                     thread->kept_clues.count * sizeof(struct clue);
}

static void free_lists(struct indexed_thread *thread)
{
    vec_free(&thread->states);
    vec_free(&thread->samples);
    vec_free(&thread->waits);
    vec_free(&thread->kept_clues);
    vec_free(&thread->delays);
}

/* Each round frees at least an eighth of the room, so a file with many threads needs few. */
static void leave_out_largest(struct index *index)
{
    for (size_t floor = INDEX_MOST_BYTES; index->others_bytes > INDEX_MOST_BYTES / 8 * 7;
         floor /= 2) {
        vec_each (thread, &index->threads) {
            if (counted_bytes(thread) <= floor || index->others_bytes <= INDEX_MOST_BYTES / 8 * 7)
                continue;
            index->others_bytes -= counted_bytes(thread);
            thread->is_left_out = true;
            free_lists(thread);
        }
    }
}

/* A timeline sends a wait as it ends, so the thread's present clues are this wait's. */
static void add_wait(struct index *index, const struct event *event)
{
    struct indexed_thread *thread = &index->threads.items[event->thread];
    struct wait wait = {
        .began_ns = thread->is_start_known ? thread->since_ns : 0,
        .ended_ns = index->state_ends_ns,
        .runnable_ns = thread->runnable_ns ?: UINT64_MAX,
        .object = event->state.object,
        .thread = event->thread,
        .stack = event->stack,
        .first_clue = (uint32_t)thread->kept_clues.count,
        .clue_count = (uint32_t)thread->clues.count,
        .is_doubtful = index->last_loss_ns > thread->since_ns,
    };
    if (event->state.waker.name && evidence_ends_wait(event->state.waker.evidence))
        wait.wake = thread->last_wake;
    vec_each (clue, &thread->clues)
        vec_push(&thread->kept_clues, *clue);
    vec_push(&thread->waits, wait);
}

static void add_interval(void *context, const struct event *event)
{
    struct index *index = context;
    if (!is_wanted(index, event->thread,
                   (struct range){event->time_ns, event->time_ns + event->dur_ns}))
        return;
    struct indexed_thread *thread = &index->threads.items[event->thread];
    index->others_bytes -= counted_bytes(thread);
    if (event->type == EVENT_SAMPLE) {
        vec_push(&thread->samples, (struct interval){event->time_ns,
                                                     event->sample.cpu_ns,
                                                     {event->sample.name},
                                                     .stack = event->stack});
    } else if (event->type == EVENT_STATE && event->dur_ns) {
        bool is_blocked = event->state.state == THREAD_BLOCKED;
        if (is_blocked)
            add_wait(index, event);
        vec_push(
            &thread->states,
            (struct interval){
                event->time_ns, event->dur_ns,
                .wait = is_blocked ? map_pair(event->thread, (uint32_t)thread->waits.count) : 0,
                .stack = event->stack, .state = event->state.state, .cpu = (uint16_t)event->cpu});
    }
    index->others_bytes += counted_bytes(thread);
    if (index->others_bytes > INDEX_MOST_BYTES)
        leave_out_largest(index);
}

static struct clue clue_of(const struct index *index, struct waker other, uint64_t time_ns)
{
    uint32_t id = (uint32_t)map_number(&index->latest_threads, (uint32_t)other.tid);
    uint64_t end_ns = index->threads.items[id].end_ns;
    bool is_gone = end_ns && minus(time_ns, end_ns) > LONGEST_EXIT_NS;
    bool is_namesake = other.pid && other.pid != index->catalog->threads.items[id].pid;
    return (struct clue){time_ns, other, is_gone || is_namesake ? 0 : id};
}

static void add_delay(struct index *index, const struct event *event)
{
    struct range window = {event->time_ns - event->delay.lead_ns, event->time_ns};
    struct indexed_thread *thread = &index->threads.items[event->thread];
    if (window.start_ns >= thread->since_ns)
        thread->runnable_ns = window.start_ns;
    if (is_wanted(index, event->thread, window))
        vec_push(&thread->delays,
                 (struct delay){window, event->dur_ns, event->delay.waited_on, event->delay.object,
                                clue_of(index, event->delay.blocker, event->time_ns)});
}

static void change_state(struct index *index, const struct event *event)
{
    struct indexed_thread *thread = &index->threads.items[event->thread];
    enum thread_state state = event->state.state;
    index->state_ends_ns = state == THREAD_UNKNOWN ? UINT64_MAX : event->time_ns;
    sink_send(timeline_sink(index->timeline), event);
    index->state_ends_ns = UINT64_MAX;
    if (event->open_start && state == thread->state)
        return;
    thread->is_start_known = !event->open_start && thread->state != THREAD_UNKNOWN;
    thread->state = state;
    thread->since_ns = event->time_ns;
    thread->runnable_ns = 0;
    thread->clues.count = 0;
    if (state == THREAD_GONE) {
        thread->end_ns = event->time_ns;
        vec_each (part, &index->parts)
            tracks_end_thread(part->tracks, event->thread, event->time_ns);
    }
}

static void follow_thread(struct index *index, const struct event *event)
{
    struct indexed_thread *thread = vec_at(&index->threads, event->thread);
    if (!thread->is_seen && event->thread) {
        map_set_number(&index->latest_threads, (uint32_t)event->tid, event->thread);
        vec_each (part, &index->parts)
            thread->is_named |= part->tid == event->tid;
    }
    thread->is_seen = true;
    if (event->type == EVENT_STATE) {
        change_state(index, event);
        return;
    }
    if (event->type == EVENT_WAKE || event->type == EVENT_BLOCKER) {
        struct clue clue = clue_of(index, event->wake.waker, event->time_ns - event->wake.lead_ns);
        if (thread->state == THREAD_BLOCKED)
            vec_push(&thread->clues, clue);
        if (event->type == EVENT_WAKE)
            thread->last_wake = clue;
    } else if (event->type == EVENT_STINT) {
        stints_log(&index->stints, event);
    } else if (event->type == EVENT_DELAY) {
        add_delay(index, event);
    } else if (event->type == EVENT_LOSS &&
               strncmp(event->loss.reason, LOSS_OF_SCHEDULING, strlen(LOSS_OF_SCHEDULING)) == 0) {
        index->last_loss_ns = event->time_ns;
    }
    sink_send(timeline_sink(index->timeline), event);
}

static void accept(void *context, const struct event *event)
{
    struct index *index = context;
    bool is_slice = event->type == EVENT_BEGIN || event->type == EVENT_END;
    vec_each (part, &index->parts) {
        if (!part->has_begun && event->time_ns >= part->range.start_ns) {
            part->has_begun = true;
            tracks_begin(part->tracks, part->range.start_ns);
        }
        if (is_slice)
            tracks_add(part->tracks, event);
    }
    if (!event_is_on_track(event))
        follow_thread(index, event);
}

static int by_start(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return ORDER(a->time_ns, b->time_ns) ?: ORDER(b->dur_ns, a->dur_ns);
}

struct index *index_new(const struct input *input, const struct index_request *requests,
                        size_t count)
{
    struct index *index = must_calloc(1, sizeof *index);
    index->catalog = input->catalog;
    index->state_ends_ns = UINT64_MAX;
    struct range hull = {UINT64_MAX, 0};
    vec_reserve(&index->parts, count);
    for (size_t i = 0; i < count; i++) {
        const struct range *range = &requests[i].range;
        struct track_listener listener = {.closed = add_slice,
                                          .context = index->parts.items + index->parts.count};
        vec_push(&index->parts, (struct part){input->catalog, *range, requests[i].tid,
                                              .tracks = tracks_new(listener, range->end_ns, true)});
        hull = (struct range){MIN(hull.start_ns, range->start_ns), MAX(hull.end_ns, range->end_ns)};
    }
    index->timeline =
        timeline_new(input, hull, TIMELINE_AS_FINISHED, (struct sink){add_interval, index});
    return index;
}

struct sink index_sink(struct index *index)
{
    return (struct sink){accept, index};
}

int index_finish(struct index *index, const struct input *input, struct error *err)
{
    if (timeline_finish(index->timeline, err) < 0)
        return -1;
    vec_each (part, &index->parts) {
        if (!part->has_begun)
            tracks_begin(part->tracks, part->range.start_ns);
        tracks_finish(part->tracks, timeline_range(input, part->range).end_ns);
        vec_each (owner, &part->owners) {
            vec_sort(&owner->kept, by_start);
            slice_tables_rank(owner->tables);
        }
    }
    return 0;
}

struct index *index_read(struct input *input, const struct index_request *requests, size_t count,
                         struct error *err)
{
    struct index *index = index_new(input, requests, count);
    if (input_read(input, index_sink(index), err) == 0 && index_finish(index, input, err) == 0)
        return index;
    index_free(index);
    return NULL;
}

void index_free(struct index *index)
{
    if (!index)
        return;
    vec_each (part, &index->parts) {
        vec_each (owner, &part->owners) {
            vec_free(&owner->kept);
            slice_tables_free(owner->tables);
        }
        table_free(&part->owners);
        tracks_free(part->tracks);
    }
    vec_each (thread, &index->threads) {
        free_lists(thread);
        vec_free(&thread->clues);
    }
    vec_free(&index->parts);
    vec_free(&index->stints);
    vec_free(&index->threads);
    map_free(&index->latest_threads);
    timeline_free(index->timeline);
    free(index);
}

/* The shortest of the indexed ranges that hold `range`, or NULL. */
static const struct part *find_part(const struct index *index, struct range range)
{
    const struct part *best = NULL;
    vec_each (part, &index->parts)
        if (part->range.start_ns <= range.start_ns && part->range.end_ns >= range.end_ns &&
            (!best ||
             part->range.end_ns - part->range.start_ns < best->range.end_ns - best->range.start_ns))
            best = part;
    return best;
}

struct index_walk index_walk(const struct index *index, enum index_list list, uint32_t thread,
                             struct range range)
{
    const struct part *part = find_part(index, range);
    const struct intervals *items = NULL;
    size_t first = 0; /* Slices nest, so any that begins earlier may reach into the range. */
    if (part && list >= INDEX_SLICES) {
        const struct owner *owner =
            table_find(&part->owners, map_pair(list == INDEX_GPU_SLICES, thread));
        items = owner ? &owner->kept : NULL;
    } else if (part && thread < index->threads.count) {
        const struct indexed_thread *known = &index->threads.items[thread];
        items = list == INDEX_STATES ? &known->states : &known->samples;
        first = range.start_ns ? minus(vec_rank(items, time_ns, range.start_ns - 1), 1) : 0;
    }
    if (!items || !items->count)
        return (struct index_walk){0};
    return (struct index_walk){
        .next = items->items + first, items->items + items->count, range, list};
}

bool index_next(struct index_walk *walk)
{
    while (walk->next != walk->end && walk->next->time_ns <= walk->range.end_ns) {
        struct interval *at = &walk->at;
        *at = *walk->next++;
        if (walk->list != INDEX_SAMPLES) {
            uint64_t end_ns = MIN(at->time_ns + at->dur_ns, walk->range.end_ns);
            at->time_ns = MAX(at->time_ns, walk->range.start_ns);
            at->dur_ns = minus(end_ns, at->time_ns);
        }
        if (walk->list == INDEX_SAMPLES ? at->time_ns >= walk->range.start_ns : at->dur_ns > 0)
            return true;
    }
    return false;
}

struct stints index_stints(const struct index *index, const struct event *trigger)
{
    return stints_of(&index->stints, trigger);
}

const struct wait *index_wait(const struct index *index, const struct interval *state)
{
    return state->wait
               ? &index->threads.items[state->wait >> 32].waits.items[(uint32_t)state->wait - 1]
               : NULL;
}

const struct clue *index_clues(const struct index *index, const struct wait *wait)
{
    return wait->clue_count ? &index->threads.items[wait->thread].kept_clues.items[wait->first_clue]
                            : NULL;
}

const struct wait *index_waits(const struct index *index, uint32_t thread, size_t *count)
{
    *count = thread < index->threads.count ? index->threads.items[thread].waits.count : 0;
    return *count ? index->threads.items[thread].waits.items : NULL;
}

bool index_left_out(const struct index *index, uint32_t thread)
{
    return thread < index->threads.count && index->threads.items[thread].is_left_out;
}

const struct delays *index_delays(const struct index *index, uint32_t thread)
{
    static const struct delays none;
    return thread < index->threads.count ? &index->threads.items[thread].delays : &none;
}

uint64_t index_thread_end(const struct index *index, uint32_t thread)
{
    return (thread < index->threads.count ? index->threads.items[thread].end_ns : 0) ?: UINT64_MAX;
}

struct slice_table index_slice_table(const struct index *index, enum slice_kind kind,
                                     uint32_t thread_or_pid, struct range range)
{
    const struct part *part = find_part(index, range);
    const struct owner *owner =
        part ? table_find(&part->owners, map_pair(kind == SLICE_GPU, thread_or_pid)) : NULL;
    return owner ? owner->tables[kind] : (struct slice_table){0};
}
