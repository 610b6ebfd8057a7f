/* Finds the threads of the scope by polling /proc, and enters them in the target's table. A thread
 * that lives only between two polls is missed, and its CPU time is reported as a loss. */
#pragma once

#include "source/polled/mappings.h"
#include "source/polled/schedule.h"
#include "source/polled/turns.h"
#include "source/source.h"
#include "target/permissions.h"

struct watched_thread {
    pid_t pid, tid;
    struct schedule schedule;

    uint64_t active_at_ns; /* Just after the last poll that found it changed. */
    uint64_t due_at_ns;    /* Of the last tick at which it had a turn. */
    bool is_active;        /* It has a turn at every tick. */

    /* Its running time in ticks without and with a sleep, which the sampler may reduce. Short
     * bursts are harder to sample, so the two kinds of sample get different weights. */
    uint64_t ran_ns[2];
    uint64_t sampled_ns[2]; /* For the sampler. */
    bool is_bursty;         /* It slept during the last tick. */

    bool is_stopping; /* A ptrace stop has been started, and not collected. */
    bool has_children;
    struct {
        uint64_t sleeps; /* Which of the thread's waits this is about. */
        bool is_breakable, is_in_c_library;
    } wait;
};

struct watched_process {
    struct mappings_watch mappings;
    uint64_t thread_count;   /* When its threads were last listed; 0 to list them again. */
    uint64_t searched_at_ns; /* When that was last done for an unknown id. */
    pid_t live_tid; /* One to read its memory through, since its main thread may have ended. */

    uint64_t ran_ns;
    bool is_sampled;       /* For the sampler to set: its running threads are getting stacks. */
    uint64_t stackless_ns; /* How long it has run while that was false. */
    uint64_t refused_until_ns;
    void *taker_state; /* The sampler's own, which is freed with the process. */
};

struct thread_ids {
    pid_t pid, tid;
};

struct discovery {
    const struct source_config *config;
    struct tasks *tasks;
    struct map threads, processes;
    struct turns turns;

    struct pid_list to_list;         /* Processes that may have threads that are not known. */
    VEC(struct thread_ids) to_adopt; /* Threads that have been listed. */
    size_t adopted;                  /* How many of those. */
    bool lacks_children_files;
    uint64_t swept_at_ns;

    /* To find missed CPU time: the kernel's total for each root with its ended threads and
     * children, and the sum of what polls have seen. */
    VEC(uint64_t) root_cpu_ns;
    uint64_t seen_cpu_ns;
};

void discovery_open(struct discovery *discovery, const struct source_config *config,
                    struct tasks *tasks, uint64_t time_ns);
void discovery_free(struct discovery *discovery);

/* Fails if `try_target` gives an errno for any of the scope's own ids. */
int discovery_check(const struct discovery *discovery, int (*try_target)(pid_t tid),
                    enum target_use use, struct error *err);

static inline struct watched_thread *discovery_thread(const struct discovery *discovery, pid_t tid)
{
    return map_pointer(&discovery->threads, (uint32_t)tid);
}

/* The thread that has this id inside the process's PID namespace. It is adopted if it is new. NULL
 * if it has ended. */
struct watched_thread *discovery_inner_thread(struct discovery *discovery, pid_t pid,
                                              pid_t inner_tid, uint64_t time_ns);

static inline struct watched_process *discovery_process(const struct discovery *discovery,
                                                        pid_t pid)
{
    return map_pointer(&discovery->processes, (uint32_t)pid);
}

/* Takes a thread's new stats. Call it before the thread's schedule gets them. */
void discovery_observe(struct discovery *discovery, struct watched_thread *thread,
                       const struct thread_stats *stats);

/* Adopts the new threads and children that polls have shown; if there are many, only some. */
void discovery_grow(struct discovery *discovery, uint64_t time_ns);

void discovery_remove(struct discovery *discovery, struct watched_thread *thread, uint64_t time_ns);

/* Sends a loss if CPU time has gone to threads that were never seen. */
void discovery_report_missed(struct discovery *discovery, uint64_t time_ns);
