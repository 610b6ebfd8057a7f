#include "source/perf/rings/readers.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/file.h"
#include "base/units.h"
#include "base/worker.h"

/* One thread unwinds some 300,000 samples a second; this leaves it room for rates well over the
 * default. */
#define CPUS_PER_READER 16
#define MAX_AUTOMATIC_READERS 32

/* Waking a reader costs as much as a few samples. These are about 128 and 1,024 samples. */
#define BYTES_PER_WAKE (4 * MIB)
#define BYTES_PER_SLICE (32 * MIB)

/* A ring as the readers see it. */
struct lookahead {
    struct perf_ring *ring;
    struct ring ahead; /* A copy of its state, so that nothing is given back to the kernel. */
    struct unwound_batch batch;
};

struct reader {
    struct readers *all;
    struct worker *worker; /* NULL for the merging thread, which has no rings of its own. */
    cpu_set_t cpus;
    VEC(size_t) rings; /* Indexes of lookaheads. */
    atomic_size_t claimed;
    struct frame_list frames;
};

struct readers {
    const struct tasks *tasks;
    VEC(struct reader *) threads;
    struct reader own;
    VEC(uint32_t) by_cpu; /* Which reader has the CPU's rings. */
    bool is_chosen;       /* The user asked for these threads, so they are all woken. */

    VEC(struct lookahead) lookaheads;
    size_t ring_count, woken_count;
    uint64_t merged_ns, slice_end_ns;
    struct map changed; /* The processes whose mappings have changed in this merge, by pid. */
    struct ring_list heap;
};

static void stay_near_rings(void *reader)
{
    sched_setaffinity(0, sizeof(cpu_set_t), &((struct reader *)reader)->cpus);
}

static uint64_t package_of(int cpu)
{
    char path[80];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/physical_package_id", cpu);
    return (uint64_t)file_read_number(path, 0);
}

/* The merging thread unwinds too, so it counts as one. */
static size_t automatic_count(size_t cpu_count)
{
    cpu_set_t allowed;
    size_t count = MIN(cpu_count / CPUS_PER_READER, MAX_AUTOMATIC_READERS);
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        count = MIN(count, (size_t)CPU_COUNT(&allowed) - 1);
    return count;
}

struct readers *readers_new(const char *choice, const struct perf_access *access,
                            const struct tasks *tasks)
{
    struct readers *readers = must_calloc(1, sizeof *readers);
    readers->tasks = tasks;
    readers->own.all = readers;
    readers->is_chosen = choice;
    size_t cpu_count = access->cpus.count;
    bool by_package = choice && strcmp(choice, "package") == 0;
    size_t count = !choice                      ? automatic_count(cpu_count)
                   : strcmp(choice, "cpu") == 0 ? cpu_count
                   : by_package                 ? 0
                                                : strtoul(choice, NULL, 10) - 1;
    struct map packages = {0};
    for (size_t i = 0; i < cpu_count; i++) {
        int cpu = access->cpus.items[i];
        if (by_package && !map_number(&packages, package_of(cpu)))
            map_set_number(&packages, package_of(cpu), packages.count + 1);
        *vec_at(&readers->by_cpu, (size_t)cpu) =
            (uint32_t)(by_package ? map_number(&packages, package_of(cpu)) - 1
                                  : i * count / cpu_count);
    }
    for (size_t i = 0; i < (by_package ? packages.count : count); i++) {
        struct reader *reader = must_calloc(1, sizeof *reader);
        reader->all = readers;
        reader->worker = worker_new("rearview-read");
        vec_each (cpu, &access->cpus)
            if (readers->by_cpu.items[*cpu] == i)
                CPU_SET((size_t)*cpu, &reader->cpus);
        if (by_package)
            worker_submit(reader->worker, stay_near_rings, reader);
        vec_push(&readers->threads, reader);
    }
    map_free(&packages);
    return readers;
}

void readers_free(struct readers *readers)
{
    if (!readers)
        return;
    vec_each (item, &readers->threads) {
        struct reader *reader = *item;
        worker_free(reader->worker);
        vec_free(&reader->rings);
        vec_free(&reader->frames);
        free(reader);
    }
    vec_each (lookahead, &readers->lookaheads) {
        vec_free(&lookahead->ahead.joined);
        vec_free(&lookahead->batch.samples);
        vec_free(&lookahead->batch.frames);
    }
    vec_free(&readers->lookaheads);
    vec_free(&readers->own.frames);
    vec_free(&readers->threads);
    vec_free(&readers->by_cpu);
    vec_free(&readers->heap);
    map_free(&readers->changed);
    free(readers);
}

/* It works on copies, since other threads write to the same cache lines. */
static void unwind_ring(struct reader *reader, struct lookahead *lookahead)
{
    const struct ring_set *ring_set = lookahead->ring->ring_set;
    const struct tasks *tasks = reader->all->tasks;
    uint64_t end_ns = reader->all->slice_end_ns;
    struct unwound_batch batch = lookahead->batch;
    struct ring ahead = lookahead->ahead;
    struct frame_list frames = reader->frames;
    for (struct cursor bytes; ring_peek(&ahead, &bytes); ahead.tail += bytes.left) {
        vec_reserve(&batch.samples, batch.samples.count + 1);
        struct unwound *unwound = &batch.samples.items[batch.samples.count];
        struct perf_record *record = &unwound->record;
        const struct perf_event_attr *attr = ring_set_parse(ring_set, bytes, record);
        if (attr && record->time_ns > end_ns)
            break;
        /* The copy of a record that wraps would not last until the merge. */
        if (!attr || record->type != PERF_RECORD_SAMPLE || bytes.at == ahead.joined.items)
            continue;
        const struct task *task = tasks_find(tasks, record->tid);
        if (!task)
            continue;
        struct raw_stack stack = ring_set->walk(ring_set->context, task, record, attr, &frames);
        unwound->position = ahead.tail;
        unwound->size = bytes.left;
        unwound->first_frame = batch.frames.count;
        unwound->depth = stack.depth;
        unwound->complete = stack.complete;
        batch.samples.count++;
        vec_reserve(&batch.frames, batch.frames.count + stack.depth);
        for (uint32_t i = 0; i < stack.depth; i++)
            batch.frames.items[batch.frames.count++] = stack.frames[i];
    }
    lookahead->batch = batch;
    lookahead->ahead = ahead;
    reader->frames = frames;
}

static void unwind_rings_of(struct reader *reader, struct reader *owner)
{
    for (size_t at; (at = owner->claimed++) < owner->rings.count;)
        unwind_ring(reader, &reader->all->lookaheads.items[owner->rings.items[at]]);
}

/* Its own rings first, and then any that are left. */
static void unwind_rings(void *context)
{
    struct reader *reader = context;
    unwind_rings_of(reader, reader);
    vec_each (other, &reader->all->threads)
        unwind_rings_of(reader, *other);
}

/* Shares out the rings that have something to unwind, and returns how many bytes that is. */
static size_t share_out(struct readers *readers, struct ring_set *ring_sets, size_t count)
{
    size_t pending = 0;
    readers->ring_count = 0;
    vec_each (reader, &readers->threads)
        (*reader)->rings.count = 0;
    for (size_t i = 0; i < count; i++) {
        vec_each (ring, &ring_sets[i].rings) {
            if (!ring_sets[i].walk)
                break;
            ring_refresh(&ring->ring);
            if (ring->ring.head == ring->ring.tail)
                continue;
            pending += ring->ring.head - ring->ring.tail;
            size_t owner = (size_t)ring->cpu < readers->by_cpu.count
                               ? readers->by_cpu.items[ring->cpu]
                               : readers->ring_count % readers->threads.count;
            vec_push(&readers->threads.items[owner]->rings, readers->ring_count);
            struct lookahead *lookahead = vec_at(&readers->lookaheads, readers->ring_count);
            readers->ring_count++;
            struct buffer joined = lookahead->ahead.joined;
            lookahead->ring = ring;
            lookahead->ahead = ring->ring;
            lookahead->ahead.joined = joined;
        }
    }
    return pending;
}

static void begin_slice(struct readers *readers, uint64_t end_ns, size_t helper_count)
{
    readers->slice_end_ns = end_ns;
    readers->woken_count = helper_count;
    vec_each (reader, &readers->threads)
        (*reader)->claimed = 0;
    vec_first (reader, &readers->threads, helper_count)
        worker_submit((*reader)->worker, unwind_rings, *reader);
}

static void finish_slice(struct readers *readers)
{
    if (!readers->woken_count)
        return;
    unwind_rings(&readers->own);
    vec_first (reader, &readers->threads, readers->woken_count)
        worker_wait((*reader)->worker);
    readers->woken_count = 0;
}

/* Gives the rings what has been unwound, and takes back what they had, emptied. */
static void hand_over(struct readers *readers)
{
    vec_first (lookahead, &readers->lookaheads, readers->ring_count) {
        struct unwound_batch spent = lookahead->ring->unwound;
        lookahead->ring->unwound = lookahead->batch;
        spent.samples.count = spent.frames.count = spent.taken = 0;
        lookahead->batch = spent;
    }
}

void readers_merge(struct readers *readers, struct ring_set *ring_sets, size_t count,
                   uint64_t until_ns)
{
    size_t pending = readers->threads.count ? share_out(readers, ring_sets, count) : 0;
    size_t helper_count = MIN(readers->is_chosen && pending ? SIZE_MAX : pending / BYTES_PER_WAKE,
                              readers->threads.count);
    uint64_t slices = readers->merged_ns ? 1 + pending / BYTES_PER_SLICE : 1;
    uint64_t step_ns = (until_ns - readers->merged_ns) / slices;
    readers->merged_ns = until_ns;
    map_free(&readers->changed);
    if (!helper_count) {
        ring_sets_merge(ring_sets, count, until_ns, &readers->heap);
        return;
    }
    begin_slice(readers, until_ns - (slices - 1) * step_ns, helper_count);
    while (slices--) {
        finish_slice(readers);
        hand_over(readers);
        uint64_t end_ns = readers->slice_end_ns;
        if (slices)
            begin_slice(readers, end_ns + step_ns, helper_count);
        ring_sets_merge(ring_sets, count, end_ns, &readers->heap);
    }
    hand_over(readers);
}

void readers_stop_for(struct readers *readers, pid_t pid)
{
    finish_slice(readers);
    if (pid && readers->threads.count)
        map_set_number(&readers->changed, (uint32_t)pid, 1);
}

bool readers_stack(const struct readers *readers, const struct perf_ring *ring,
                   struct raw_stack *stack)
{
    const struct unwound *unwound = ring_unwound(ring);
    if (!unwound || map_number(&readers->changed, (uint32_t)ring->next.pid))
        return false;
    const struct frame *frames = ring->unwound.frames.items;
    *stack = (struct raw_stack){unwound->depth ? &frames[unwound->first_frame] : NULL,
                                unwound->depth, unwound->complete};
    return true;
}
