/* Finds, through /proc, the segments of processes that did not send them over the channel, and
 * notices when a process no longer has one.
 *
 * It runs in every recording, so it has to be cheap. It checks a process less often as the process
 * gets older, reads its mappings only when the size of its code has changed, and keeps to a budget
 * of CPU time. */
#pragma once

#include "base/map.h"
#include "base/procfs.h"

struct search_listener {
    /* Whether the recorder already has this segment, so that it need not be opened. */
    bool (*is_attached)(void *context, uint64_t inode);

    /* Takes over the descriptor, which is -1 if the process has a segment that cannot be opened. */
    void (*found)(void *context, pid_t pid, int fd);

    /* Gives the complete list of the segments that the process has mapped. */
    void (*set_segments)(void *context, pid_t pid, const uint64_t *inodes, size_t count);
    void *context;
};

/* Set the listener, and leave the rest zero. */
struct search {
    struct search_listener listener;
    struct map processes; /* By pid. */
    uint64_t due_ns, paid_until_ns;
};

/* The process is new, or changed at `time_ns`: check it soon. */
void search_add(struct search *search, pid_t pid, uint64_t time_ns);

void search_forget(struct search *search, pid_t pid);

static inline bool search_has(const struct search *search, pid_t pid)
{
    return map_pointer(&search->processes, (uint32_t)pid);
}

/* Checks the process at once, whatever the budget. */
void search_now(struct search *search, pid_t pid, uint64_t time_ns);

/* Makes the checks that are due. */
void search_run(struct search *search, uint64_t now_ns);
void search_free(struct search *search);

/* Our number for a thread that is `inner_tid` in its own PID namespace, or 0 if it is gone. */
pid_t search_outer_tid(pid_t pid, pid_t inner_tid);
