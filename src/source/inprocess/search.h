/* Finds, through /proc, the segments of processes that did not hand them over, and notices when a
 * process no longer has one. It runs in every recording, so it looks at a process less often as
 * that gets older, reads its mappings only when its code has changed, and keeps to a budget. */
#pragma once

#include "base/map.h"
#include "base/procfs.h"

struct search_listener {
    /* Whether that segment needs no finding. */
    bool (*knows)(void *context, pid_t pid, uint64_t inode);

    /* Owns the descriptor, which is -1 if the process has the segment but it cannot be opened. */
    void (*found)(void *context, pid_t pid, int fd);

    /* The process has only these segments now. */
    void (*has_only)(void *context, pid_t pid, const uint64_t *inodes, size_t count);
    void *context;
};

/* Set the listener, and leave the rest zero. */
struct search {
    struct search_listener listener;
    struct map processes; /* By pid. */
    uint64_t due_ns, paid_until_ns;
};

/* The process is new, or changed at `time_ns`: look soon. */
void search_add(struct search *search, pid_t pid, uint64_t time_ns);

void search_forget(struct search *search, pid_t pid);

static inline bool search_has(const struct search *search, pid_t pid)
{
    return map_pointer(&search->processes, (uint32_t)pid);
}

/* Looks at once, whatever the budget. */
void search_look(struct search *search, pid_t pid, uint64_t time_ns);

/* Makes the looks that are due. */
void search_run(struct search *search, uint64_t now_ns);
void search_free(struct search *search);

/* Our number for a thread that is `inner_tid` in its own PID namespace, or 0 if it is gone. */
pid_t search_outer_tid(pid_t pid, pid_t inner_tid);
