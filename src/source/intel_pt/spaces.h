/* What each process has had mapped, and since when: a trace may reach back past an exec, a dlclose
 * or an exit. All zeros is an empty one. */
#pragma once

#include "source/intel_pt/capture.h"
#include "target/tasks.h"

struct pt_spaces {
    struct map processes; /* By pid. */
};

/* Takes in all that the process has now, as having been there since `time_ns`. */
void pt_spaces_add_process(struct pt_spaces *spaces, const struct process *process,
                           uint64_t time_ns);

/* Does tasks_map(), and remembers. */
void pt_spaces_map(struct pt_spaces *spaces, struct tasks *tasks, struct task *task,
                   const struct mapped_file *file, uint64_t time_ns);

static inline bool pt_spaces_has(const struct pt_spaces *spaces, pid_t pid)
{
    return map_pointer(&spaces->processes, (uint32_t)pid);
}

/* Forgets the processes that left `tasks` more than `keep_ns` ago. */
void pt_spaces_sweep(struct pt_spaces *spaces, const struct tasks *tasks, uint64_t now_ns,
                     uint64_t keep_ns);

/* Gives the capture the mappings of the processes that its traces or switches name. */
void pt_spaces_describe(const struct pt_spaces *spaces, struct pt_capture *capture);

void pt_spaces_free(struct pt_spaces *spaces);
