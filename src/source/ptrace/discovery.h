/* Finds the threads of the scope by polling /proc, and enters them in the target's table. A thread
 * that lives only between two polls is missed, and its CPU time is reported as a loss. */
#pragma once

#include "source/ptrace/mappings.h"
#include "source/ptrace/schedule.h"
#include "source/source.h"

struct watched_thread {
    pid_t pid, tid;
    struct schedule schedule;
    uint64_t active_at_ns; /* Just after the last poll that found it changed. */
    uint64_t unsampled_ns; /* Its running time since the last sample. */
    bool is_stopping;      /* A ptrace stop has been started, and not collected. */
    bool has_children;
    struct {
        uint64_t sleeps; /* Which of the thread's waits this is about. */
        bool is_breakable, is_in_c_library;
    } wait;
};

struct watched_process {
    struct mappings_watch mappings;
    uint64_t thread_count; /* When its threads were last listed; 0 to list them again. */
    uint64_t refused_until_ns;
};

struct discovery {
    const struct source_config *config;
    struct tasks *tasks;
    struct map threads, processes;

    struct pid_list to_list; /* Processes that may have threads that are not known. */
    bool lacks_children_files;
    uint64_t swept_at_ns;

    /* To find missed CPU time: the kernel's total for each root with its ended threads and
     * children, and the sum of what polls have seen. */
    VEC(uint64_t) root_cpu_ns;
    uint64_t seen_cpu_ns;
};

/* Fails if any of the scope's own ids cannot be traced. */
int discovery_open(struct discovery *discovery, const struct source_config *config,
                   struct tasks *tasks, uint64_t time_ns, struct error *err);
void discovery_free(struct discovery *discovery);

static inline struct watched_process *discovery_process(const struct discovery *discovery,
                                                        pid_t pid)
{
    return map_pointer(&discovery->processes, (uint32_t)pid);
}

/* Takes a thread's new stats. Call it before the thread's schedule gets them. */
void discovery_observe(struct discovery *discovery, struct watched_thread *thread,
                       const struct thread_stats *stats);

/* Adopts the new threads and children that the polls since the last call have shown. */
void discovery_grow(struct discovery *discovery, uint64_t time_ns);

void discovery_remove(struct discovery *discovery, struct watched_thread *thread, uint64_t time_ns);

/* Sends a loss if CPU time has gone to threads that were never seen. */
void discovery_report_missed(struct discovery *discovery, uint64_t time_ns);
