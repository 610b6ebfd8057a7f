/* Finds the threads in the scope as they come, by looking in /proc. Those that live less long than
 * the time between two looks are missed, and their CPU time is reported as a loss. */
#pragma once

#include "source/ptrace/mappings.h"
#include "source/ptrace/schedule.h"
#include "source/source.h"

struct watched_thread {
    pid_t pid, tid;
    struct schedule schedule;
    uint64_t active_at_ns; /* Just after the last look that found it changed. */
    uint64_t unsampled_ns; /* Its running time since the last sample. */
    bool is_held;          /* A hold has been started, and not collected. */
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

struct census {
    const struct source_config *config;
    struct tasks *tasks;
    struct map threads, processes;
    struct pid_list roots;
    struct pid_list to_list; /* Processes that may have threads that are not known. */
    bool lacks_children_files;
    uint64_t swept_at_ns;

    /* CPU time: of the roots by the kernel's sums, and what is accounted for, of that and more. */
    VEC(uint64_t) root_cpu_ns;
    uint64_t seen_cpu_ns;
};

/* Fails if any of the scope's own ids cannot be traced. */
int census_open(struct census *census, const struct source_config *config, struct tasks *tasks,
                uint64_t time_ns, struct error *err);
void census_free(struct census *census);

static inline struct watched_process *census_process(const struct census *census, pid_t pid)
{
    return map_pointer(&census->processes, (uint32_t)pid);
}

/* Takes note of a stats, before the thread's schedule does. */
void census_observe(struct census *census, struct watched_thread *thread,
                    const struct thread_stats *stats);

/* Adopts the threads that the looks since the last time point to. */
void census_grow(struct census *census, uint64_t time_ns);

void census_remove(struct census *census, struct watched_thread *thread, uint64_t time_ns);

/* Sends a loss if CPU time has gone to threads that were never seen. */
void census_audit(struct census *census, uint64_t time_ns);
