/* Sees a busy server take connections without going to its idle wait. Gunicorn's worker, for one,
 * polls its listener only once an accept has failed, so no breakpoint on that poll is hit.
 *
 * Such a server has one connection at a time, and each gets the lowest free descriptor. So a new
 * socket there is a new request. */
#include "source/stalls/stalls.h"

#define RELEARN_NS (5 * SECOND)

void accepts_learn(struct loop_thread *thread, const struct procfs_syscall *call, uint64_t now_ns)
{
    if (!thread->waits.items[0].has_listener ||
        (thread->connection_fd_ns && now_ns - thread->connection_fd_ns < RELEARN_NS))
        return;
    int fd = wait_next_descriptor(thread->absence.pid, thread->absence.tid, call);
    if (fd >= 0) {
        thread->connection_fd = fd;
        thread->connection_fd_ns = now_ns;
    }
}

static bool serves_alone(const struct stalls *stalls, const struct loop_thread *thread)
{
    map_each (entry, &stalls->serving) {
        const struct loop_thread *other = entry->pointer;
        if (other != thread && other->absence.pid == thread->absence.pid)
            return false;
    }
    return true;
}

bool accepts_find(const struct stalls *stalls, struct loop_thread *thread, bool is_long,
                  struct range *when)
{
    struct absence *absence = &thread->absence;
    absence->needs_looks = thread->connection_fd;
    bool is_saturated = absence->has_skipped_wait && thread->connection_ns > thread->passed_ns;
    if (!thread->connection_fd || !absence_is_under_way(absence) || !(is_long || is_saturated))
        return false;
    uint64_t inode = socket_inode(absence->tid, thread->connection_fd);
    bool can_compare =
        thread->connection_ns >= absence->start_ns || (is_saturated && absence->is_start_guessed);
    bool is_same = can_compare && inode == thread->connection_inode;
    bool is_new = can_compare && inode && !is_same && serves_alone(stalls, thread);
    *when = (struct range){thread->connection_ns, clock_now_ns(stalls->config->clock)};
    thread->connection_inode = inode;
    thread->connection_ns = when->end_ns;
    absence->has_skipped_wait |= is_new;
    absence_look(absence, is_same || is_new, when->end_ns);
    return is_new;
}
