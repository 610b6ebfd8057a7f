/* Which threads a recording covers. */
#pragma once

#include "base/procfs.h"

enum scope_kind {
    SCOPE_PROCESSES, /* `ids`, and all that they start. */
    SCOPE_THREADS,   /* `ids` alone. */
    SCOPE_USER,      /* Every process of `uid`. */
    SCOPE_SYSTEM,    /* All that runs on `cpus`, or on any CPU if that is empty. */
    SCOPE_CGROUP,    /* The same, within `cgroup`. */
    SCOPE_NONE,      /* No threads, and so no sampler: a device is recorded alone. */
};

struct scope {
    enum scope_kind kind;
    struct pid_list ids, cpus;
    uid_t uid;
    const char *cgroup; /* Its folder. */
};

/* Whether perf events are opened on CPUs, and not on threads. */
static inline bool scope_is_whole_cpus(const struct scope *scope)
{
    return scope->kind == SCOPE_SYSTEM || scope->kind == SCOPE_CGROUP;
}

/* With -t, the other threads of a process are followed only for the mappings that they make. */
static inline bool scope_leaves_out(const struct scope *scope, pid_t tid)
{
    return scope->kind == SCOPE_THREADS && !pid_list_has(&scope->ids, tid);
}
