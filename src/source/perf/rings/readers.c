#include "source/perf/rings/readers.h"

#include <sched.h>
#include <stdio.h>

#include "base/file.h"
#include "base/units.h"
#include "base/worker.h"

/* One thread unwinds some 200,000 samples a second; this leaves it room for rates well over the
 * default. */
#define CPUS_PER_READER 8
#define MAX_AUTOMATIC_READERS 32
#define LEAST_AUTOMATIC_BYTES (2 * MIB)

struct reader {
    struct worker *worker;
    cpu_set_t cpus;
    struct ring_list rings;
    const struct decoder *decoder;
    uint64_t until_ns;
    struct frame_list frames;
    struct buffer joined;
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

void readers_start(struct readers *readers, const char *choice, const struct perf_access *access)
{
    size_t cpu_count = access->cpus.count;
    bool by_package = choice && strcmp(choice, "package") == 0,
         by_cpu = choice && strcmp(choice, "cpu") == 0;
    size_t count = !choice  ? MIN(cpu_count / CPUS_PER_READER, MAX_AUTOMATIC_READERS)
                   : by_cpu ? cpu_count
                            : strtoul(choice, NULL, 10);
    if (count < 2 && !by_package && !by_cpu)
        return;
    readers->least_bytes = choice ? 1 : LEAST_AUTOMATIC_BYTES;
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
        reader->worker = worker_new("rearview-read");
        vec_each (cpu, &access->cpus)
            if (readers->by_cpu.items[*cpu] == i)
                CPU_SET((size_t)*cpu, &reader->cpus);
        if (by_package)
            worker_submit(reader->worker, stay_near_rings, reader);
        vec_push(&readers->threads, reader);
    }
    map_free(&packages);
}

void readers_free(struct readers *readers)
{
    vec_each (item, &readers->threads) {
        struct reader *reader = *item;
        worker_free(reader->worker);
        vec_free(&reader->rings);
        vec_free(&reader->frames);
        vec_free(&reader->joined);
        free(reader);
    }
    vec_free(&readers->threads);
    vec_free(&readers->by_cpu);
    map_free(&readers->changed);
}

static void unwind_ring(struct reader *reader, struct perf_ring *ring)
{
    /* A copy of the ring's state, so that nothing is given back to the kernel yet. */
    struct ring ahead = ring->ring;
    ahead.joined = reader->joined;
    struct perf_record record;
    for (struct cursor bytes; ring_peek(&ahead, &bytes); ahead.tail += bytes.left) {
        const struct perf_event_attr *attr = ring_set_parse(ring->ring_set, bytes, &record);
        if (!attr || record.time_ns > reader->until_ns)
            break;
        const struct task *task = tasks_find(reader->decoder->tasks, record.tid);
        if (record.type != PERF_RECORD_SAMPLE || !task)
            continue;
        struct raw_stack stack =
            decoder_walk(reader->decoder, task, &record, attr, &reader->frames);
        vec_push(&ring->unwound,
                 (struct unwound){ahead.tail, ring->frames.count, stack.depth, stack.complete});
        vec_each (frame, &reader->frames)
            vec_push(&ring->frames, *frame);
    }
    reader->joined = ahead.joined;
}

static void unwind_rings(void *context)
{
    struct reader *reader = context;
    vec_each (ring, &reader->rings)
        unwind_ring(reader, *ring);
}

void readers_unwind(struct readers *readers, struct ring_set *samples,
                    const struct decoder *decoder, uint64_t until_ns)
{
    if (!readers->threads.count)
        return;
    map_free(&readers->changed);
    size_t pending = 0, turn = 0;
    vec_each (reader, &readers->threads)
        (*reader)->rings.count = 0;
    vec_each (ring, &samples->rings) {
        ring->unwound.count = ring->frames.count = 0;
        ring_refresh(&ring->ring);
        if (ring->ring.head == ring->ring.tail)
            continue;
        pending += ring->ring.head - ring->ring.tail;
        size_t owner = (size_t)ring->cpu < readers->by_cpu.count ? readers->by_cpu.items[ring->cpu]
                                                                 : turn++ % readers->threads.count;
        vec_push(&readers->threads.items[owner]->rings, ring);
    }
    if (pending < readers->least_bytes)
        return;
    vec_each (item, &readers->threads) {
        struct reader *reader = *item;
        reader->decoder = decoder;
        reader->until_ns = until_ns;
        if (reader->rings.count)
            worker_submit(reader->worker, unwind_rings, reader);
    }
    vec_each (reader, &readers->threads)
        worker_wait((*reader)->worker);
}

void readers_follow(struct readers *readers, const struct perf_record *record)
{
    bool is_new_process = record->type == PERF_RECORD_FORK && record->pid == record->tid;
    if (readers->threads.count &&
        (record->type == PERF_RECORD_MMAP2 || record->type == PERF_RECORD_COMM || is_new_process))
        map_set_number(&readers->changed, (uint32_t)record->pid, 1);
}

bool readers_stack(const struct readers *readers, const struct perf_ring *ring,
                   struct raw_stack *stack)
{
    size_t rank = vec_rank(&ring->unwound, position, ring->ring.tail);
    const struct unwound *unwound = rank ? &ring->unwound.items[rank - 1] : NULL;
    if (!unwound || unwound->position != ring->ring.tail ||
        map_number(&readers->changed, (uint32_t)ring->next.pid))
        return false;
    *stack = (struct raw_stack){unwound->depth ? &ring->frames.items[unwound->first_frame] : NULL,
                                unwound->depth, unwound->complete};
    return true;
}
