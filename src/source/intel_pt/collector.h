/* A set of running Intel PT traces: one for each of some threads, or one for each core. Both
 * `record` and `gdb-remote` trace through it, and tell it of the threads that come and go. */
#pragma once

#include "source/intel_pt/aux_buffer.h"
#include "source/intel_pt/pmu.h"
#include "source/intel_pt/switches.h"
#include "source/intel_pt/tsc_clock.h"

struct pt_thread {
    pid_t pid, tid;
    struct aux_buffer buffer;
};

struct pt_core {
    int cpu;
    struct aux_buffer buffer;
    struct switch_log switches;
};

struct pt_collector {
    struct pt_pmu pmu;
    struct tsc_clock tsc;
    int epoll_fd;

    /* Of the cores, and of the threads that have no setup of their own. */
    struct pt_setup setup;
    struct buffer_budget budget;

    struct map threads; /* By tid: a struct pt_thread. */
    VEC(struct pt_core) cores;
    bool is_paused; /* Then new traces wait too. */
};

/* Fails only if this machine has no Intel PT. `epoll_fd` becomes readable when a drain is due. */
int pt_collector_open(struct pt_collector *collector, clockid_t clock, int epoll_fd,
                      struct error *err);
void pt_collector_close(struct pt_collector *collector);

/* For while no trace uses the shared setup. A limit of 0 is none. */
void pt_collector_share(struct pt_collector *collector, struct pt_setup setup, uint64_t limit_bytes,
                        struct buffer_words words);

struct pt_thread_request {
    pid_t pid, tid;
    bool waits_for_exec;
    const struct pt_setup *own_setup; /* With one, it does not count toward the limit. */
};

/* The thread must have no trace, nor the cores. Leaves errno ENOSPC if it would pass the limit, and
 * ESRCH if it has ended. */
int pt_collector_add_thread(struct pt_collector *collector, struct pt_thread_request request,
                            struct error *err);
void pt_collector_remove_thread(struct pt_collector *collector, pid_t tid);

static inline struct pt_thread *pt_collector_thread(const struct pt_collector *collector, pid_t tid)
{
    return map_pointer(&collector->threads, (uint32_t)tid);
}

/* Appends those that have a trace, in order. */
void pt_collector_list_threads(const struct pt_collector *collector, struct pid_list *tids);

/* All or nothing, and there must be no other trace. `cgroup` is a folder to confine them to, or
 * NULL. Leaves errno ENOSPC if they would pass the limit. */
int pt_collector_add_cores(struct pt_collector *collector, const struct pid_list *cpus,
                           const char *cgroup, struct error *err);

void pt_collector_remove_all(struct pt_collector *collector);

/* Takes in the cores' switches, and keeps the clock. Returns the time. */
uint64_t pt_collector_drain(struct pt_collector *collector);

/* Pauses every trace, beginning with that of `urgent_tid` if it has one. */
void pt_collector_pause(struct pt_collector *collector, pid_t urgent_tid);
void pt_collector_resume(struct pt_collector *collector);

void pt_core_pause(struct pt_core *core);
void pt_core_resume(struct pt_core *core);
