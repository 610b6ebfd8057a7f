/* Keeps a process's address space up to date by reading /proc again, since nothing announces an
 * exec or a dlopen. The reading is paced by what it costs. */
#pragma once

#include "target/tasks.h"

/* All zeros is a new one. */
struct mappings_watch {
    uint64_t size, image, digest;
    uint64_t read_at_ns, cost_ns;
};

/* Call it before a stack of the task is unwound. `stat` is its latest. */
void mappings_refresh(struct mappings_watch *watch, struct tasks *tasks, struct task *task,
                      const struct procfs_task *stat, uint64_t time_ns);
