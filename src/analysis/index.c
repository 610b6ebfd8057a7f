#include "analysis/index.h"

#include "analysis/slice_tables.h"
#include "analysis/timeline.h"
#include "base/units.h"

/* An exiting thread wakes its parent after the kernel has reported its end. A wake from its tid is
 * still put down to it for this long, and after that to some thread that was not recorded. */
#define LONGEST_EXIT_NS (100 * MILLISECOND)

/* What one thread, or one process's GPU queues, did in one range. */
struct owner {
    VEC(struct interval) lists[INDEX_SLICES + 1];
    struct slice_table *tables; /* By kind; NULL until there is a slice. */
};

struct part {
    struct index *index;
    struct range range;
    struct {
        TABLE_OF(struct owner);
    } owners;
};

/* What is known of a thread at the point that reading has reached. */
struct known_thread {
    bool is_seen;
    uint64_t end_ns; /* Zero while it lives. */
    struct wake last_wake;
};

struct index {
    const struct catalog *catalog;
    VEC(struct part) parts;
    VEC(struct wake) wakes;
    VEC(struct known_thread) threads; /* By id. */
    struct map latest_threads;        /* By tid. */
};

static void follow_threads(void *context, const struct event *event)
{
    struct index *index = context;
    struct known_thread *thread = vec_at(&index->threads, event->thread);
    if (!thread->is_seen && event->thread)
        map_set_number(&index->latest_threads, (uint32_t)event->tid, event->thread);
    thread->is_seen = true;
    if (event->type == EVENT_STATE && event->state.state == THREAD_GONE) {
        thread->end_ns = event->time_ns;
    } else if (event->type == EVENT_WAKE) {
        uint32_t id = (uint32_t)map_number(&index->latest_threads, (uint32_t)event->wake.waker.tid);
        uint64_t end_ns = index->threads.items[id].end_ns;
        bool is_gone = end_ns && minus(event->time_ns, end_ns) > LONGEST_EXIT_NS;
        thread->last_wake = (struct wake){event->time_ns, event->wake.waker, is_gone ? 0 : id};
    }
}

static void add_slice(struct part *part, const struct event *event)
{
    const struct event_slice *slice = &event->slice;
    bool is_gpu = slice->kind == SLICE_GPU;
    uint32_t id =
        !is_gpu ? event->thread
                : (uint32_t)(event->pid ?: part->index->catalog->tracks.items[slice->track].pid);
    struct owner *owner = table_at(&part->owners, map_pair(is_gpu, id));
    if (!owner->tables)
        owner->tables = must_calloc(SLICE_KIND_END, sizeof *owner->tables);
    slice_tables_add(owner->tables, event);
    if (slice->role || (is_gpu && !slice->depth) ||
        event->dur_ns > (part->range.end_ns - part->range.start_ns) / INDEX_SHORTEST_SLICE)
        vec_push(
            &owner->lists[INDEX_SLICES],
            (struct interval){event->time_ns, event->dur_ns, {slice->name}, .role = slice->role});
}

static void add_interval(void *context, const struct event *event)
{
    struct part *part = context;
    struct index *index = part->index;
    if (event->type == EVENT_SLICE) {
        add_slice(part, event);
    } else if (event->type == EVENT_SAMPLE) {
        struct owner *owner = table_at(&part->owners, event->thread);
        vec_push(&owner->lists[INDEX_SAMPLES], (struct interval){event->time_ns,
                                                                 event->sample.cpu_ns,
                                                                 {event->sample.name},
                                                                 .stack = event->stack});
    } else if (event->type == EVENT_STATE && event->dur_ns) {
        /* A timeline sends a wait as it ends, with the last waker that the thread has had. */
        if (event->state.waker.name)
            vec_push(&index->wakes, index->threads.items[event->thread].last_wake);
        struct owner *owner = table_at(&part->owners, event->thread);
        vec_push(&owner->lists[INDEX_STATES],
                 (struct interval){event->time_ns, event->dur_ns,
                                   .wake = event->state.waker.name ? index->wakes.count : 0,
                                   .stack = event->stack, .state = event->state.state});
    }
}

static int by_start(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return ORDER(a->time_ns, b->time_ns) ?: ORDER(b->dur_ns, a->dur_ns);
}

struct index *index_read(struct input *input, const struct range *ranges, size_t count,
                         struct error *err)
{
    struct index *index = must_calloc(1, sizeof *index);
    index->catalog = input->catalog;
    for (size_t i = 0; i < count; i++)
        vec_push(&index->parts, (struct part){index, .range = ranges[i]});
    struct timelines timelines = {.observer = {follow_threads, index}};
    vec_each (part, &index->parts)
        vec_push(&timelines, timeline_new(input, part->range, TIMELINE_AS_FINISHED,
                                          (struct sink){add_interval, part}));
    if (timelines_read(&timelines, input, err) < 0) {
        index_free(index);
        return NULL;
    }
    vec_each (part, &index->parts) {
        vec_each (owner, &part->owners) {
            vec_sort(&owner->lists[INDEX_SLICES], by_start);
            if (owner->tables)
                slice_tables_rank(owner->tables);
        }
    }
    return index;
}

void index_free(struct index *index)
{
    if (!index)
        return;
    vec_each (part, &index->parts) {
        vec_each (owner, &part->owners) {
            for (size_t list = 0; list < COUNT_OF(owner->lists); list++)
                vec_free(&owner->lists[list]);
            if (owner->tables)
                slice_tables_free(owner->tables);
            free(owner->tables);
        }
        table_free(&part->owners);
    }
    vec_free(&index->parts);
    vec_free(&index->wakes);
    vec_free(&index->threads);
    map_free(&index->latest_threads);
    free(index);
}

/* Looks in the shortest of the indexed ranges that hold `range`. */
static const struct owner *find_owner(const struct index *index, bool is_gpu, uint32_t id,
                                      struct range range)
{
    const struct part *best = NULL;
    vec_each (part, &index->parts)
        if (part->range.start_ns <= range.start_ns && part->range.end_ns >= range.end_ns &&
            (!best ||
             part->range.end_ns - part->range.start_ns < best->range.end_ns - best->range.start_ns))
            best = part;
    return best ? table_find(&best->owners, map_pair(is_gpu, id)) : NULL;
}

struct index_walk index_walk(const struct index *index, enum index_list list, uint32_t thread,
                             struct range range)
{
    const struct owner *owner = find_owner(index, list == INDEX_GPU_SLICES, thread, range);
    __auto_type items = owner ? &owner->lists[MIN(list, INDEX_SLICES)] : NULL;
    if (!items || !items->count)
        return (struct index_walk){0};
    /* Slices nest, so any of those that begin earlier may reach into the range. */
    size_t earlier = list < INDEX_SLICES ? vec_rank(items, time_ns, minus(range.start_ns, 1)) : 0;
    return (struct index_walk){.next = items->items + (range.start_ns ? minus(earlier, 1) : 0),
                               .end = items->items + items->count,
                               .range = range,
                               .list = list};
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

const struct wake *index_wake(const struct index *index, const struct interval *state)
{
    return state->wake ? &index->wakes.items[state->wake - 1] : NULL;
}

struct slice_table index_slice_table(const struct index *index, enum slice_kind kind,
                                     uint32_t thread_or_pid, struct range range)
{
    const struct owner *owner = find_owner(index, kind == SLICE_GPU, thread_or_pid, range);
    return owner && owner->tables ? owner->tables[kind] : (struct slice_table){0};
}
