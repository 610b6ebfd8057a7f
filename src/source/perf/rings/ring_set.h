/* A set of perf rings, one for each CPU or for each thread, whose records go to one handler.
 * Failures leave errno set. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "code/unwind/unwind.h"
#include "source/perf/access.h"
#include "source/perf/decode/record.h"
#include "source/perf/rings/ring.h"

struct task;

/* A sample that a reader thread has parsed and unwound already. */
struct unwound {
    uint64_t position; /* Of the record in its ring. */
    size_t size;
    struct perf_record record;
    size_t first_frame;
    uint32_t depth;
    bool complete;
};

struct unwound_batch {
    VEC(struct unwound) samples;
    struct frame_list frames;
    size_t taken; /* How many the merge has passed. */
};

struct perf_ring {
    int cpu;         /* -1 for a thread's own, which belongs to that thread's first event. */
    bool is_offline; /* Events on threads can be opened for its CPU, but none on the whole CPU. */
    pid_t tid;
    int fd;
    struct ring ring;
    const struct ring_set *ring_set;

    /* The oldest record, during a merge. */
    struct perf_record next;
    size_t next_size;

    struct unwound_batch unwound;
};

/* What a reader thread made of the ring's oldest record, or NULL. */
static inline const struct unwound *ring_unwound(const struct perf_ring *ring)
{
    const struct unwound_batch *batch = &ring->unwound;
    return batch->taken < batch->samples.count &&
                   batch->samples.items[batch->taken].position == ring->ring.tail
               ? &batch->samples.items[batch->taken]
               : NULL;
}

static inline bool ring_takes(const struct perf_ring *ring, struct event_target target)
{
    return !ring->is_offline || (target.id >= 0 && !target.is_cgroup);
}

struct ring_set {
    struct perf_event_attr attr; /* Gives the layout of the records. */
    struct map layouts; /* By event id, for samples with another layout: a struct that begins with
                           an attr. */
    uint64_t clock_offset_ns; /* From the records' clock to the recording's. */
    int epoll_fd;
    VEC(struct perf_ring) rings;
    size_t wake_size; /* If not 0, a ring wakes its reader this early. */

    void (*handle)(void *context, const struct perf_ring *from, const struct perf_record *record);

    /* If set, reader threads call it for each sample whose thread is known. */
    struct raw_stack (*walk)(const void *context, const struct task *task,
                             const struct perf_record *record, const struct perf_event_attr *attr,
                             struct frame_list *frames);
    void *context;
};

/* Makes a ring for each of the CPUs. Each wakes the ring set's epoll_fd when it is a quarter full.
 */
int ring_set_open(struct ring_set *ring_set, const struct perf_access *access,
                  const struct pid_list *cpus, size_t ring_size);

/* Gives one of the ring set's rings its memory, or removes it. Neither is for during a merge. */
int ring_set_map(struct ring_set *ring_set, struct perf_ring *ring, int fd, size_t size);
void ring_set_unmap(struct ring_set *ring_set, size_t index);

/* NULL if the CPU has none. */
struct perf_ring *ring_set_find(const struct ring_set *ring_set, int cpu);

/* Returns the layout that the record has, or NULL if it is malformed. */
const struct perf_event_attr *ring_set_parse(const struct ring_set *ring_set, struct cursor bytes,
                                             struct perf_record *record);

void ring_set_close(struct ring_set *ring_set);

NAMED_VEC(ring_list, struct perf_ring *);

/* Hands every record up to `until_ns` to its ring set's handler, in time order. The kernel
 * publishes a record before anything that depends on it can happen; so if `until_ns` was read from
 * the clock before this call, a mapping always comes before the samples in it, whichever CPUs they
 * were on.
 */
void ring_sets_merge(struct ring_set *ring_sets, size_t count, uint64_t until_ns,
                     struct ring_list *heap);
