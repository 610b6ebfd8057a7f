/* What each process has had mapped, and since when: a trace may reach back past an exec, a dlclose
 * or an exit. All zeros is an empty one. */
#pragma once

#include "source/intel_pt/capture.h"
#include "target/tasks.h"

struct pt_spaces {
    struct map processes; /* By pid. */
};

void pt_spaces_follow(struct pt_spaces *spaces, const struct task_change *change);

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
