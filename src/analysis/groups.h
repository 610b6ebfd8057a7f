/* A summary's main profile by process, thread, module or cgroup. */
#pragma once

#include "analysis/summary.h"
#include "base/error.h"

enum grouping { BY_NOTHING, BY_PROCESS, BY_THREAD, BY_MODULE, BY_CGROUP, GROUPING_END };

#define GROUPINGS "process, thread, module or cgroup"

int grouping_parse(const char *name, enum grouping *by, struct error *err);
const char *grouping_name(enum grouping by);

struct group {
    const char *name;
    struct sample_total total;
    uint64_t cost; /* By profile_cost(). */

    /* Where they apply. */
    pid_t pid, tid;
    uint64_t threads, state_ns[THREAD_STATE_END];
};

struct group_list {
    struct group *items;
    size_t count, capacity;
};

/* Costliest first. Processes and threads that got no samples are there too. */
struct group_list summary_groups(const struct summary *summary, const struct catalog *catalog,
                                 enum grouping by);
