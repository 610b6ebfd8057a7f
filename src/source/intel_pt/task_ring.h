/* Perf rings that get only the births, exits, execs and mappings of a target's threads. A trace of
 * one thread is not inherited, so each birth must be heard of at once. And one lost mapping makes a
 * trace undecodable, so these records share no ring with context switches. */
#pragma once

#include "source/perf/rings/event_set.h"

struct task_ring {
    struct perf_access access;
    struct ring_set ring_set;
    struct event_set events;
    struct ring_list heap;
};

struct task_ring_request {
    clockid_t clock;
    int epoll_fd;
    bool is_eager; /* Every record wakes epoll_fd. */
    bool wants_mappings;
    bool waits_for_exec;
    void (*handle)(void *context, const struct perf_ring *from, const struct perf_record *record);
    void *context;
};

/* Opens the rings, with no thread added yet, and asks the scheduler to wake the calling thread
 * promptly. The struct must not move, and must be closed even if this fails. */
int task_ring_open(struct task_ring *ring, const struct task_ring_request *request,
                   struct error *err);
void task_ring_close(struct task_ring *ring);

/* Adds a thread and all that it starts from now on, or whole CPUs. Leaves errno set. */
int task_ring_add(struct task_ring *ring, struct event_target target);

/* Hands over the records up to that time, in order. A thread that was born while others were being
 * added can have its records twice. */
void task_ring_drain(struct task_ring *ring, uint64_t until_ns);
