#include "source/waits/blockers/children.h"

#include <sys/wait.h>

#include "source/waits/blockers/thread_ids.h"

#define MAX_PARENTS 64

/* Any thread may wait for the children of the others. False if there are too many to ask. */
static bool list_children(const struct wait *wait, struct pid_list *children)
{
    struct pid_list parents = {0};
    if (wait->type->role == ROLE_SPAWN)
        vec_push(&parents, wait->tid);
    else
        procfs_threads(wait->pid, &parents);
    bool is_whole = parents.count <= MAX_PARENTS;
    vec_first (parent, &parents, MAX_PARENTS)
        procfs_children(wait->pid, *parent, children);
    vec_free(&parents);
    return is_whole;
}

/* The kernel gives a pidfd's process in our own namespace. */
static pid_t process_of_pidfd(const struct wait *wait, int fd)
{
    return (pid_t)descriptor_info(wait->tid, fd, "Pid", 10);
}

static pid_t find_child(struct survey *survey, const struct wait *wait)
{
    enum { BY_PIDFD = 3 };
    const uint64_t *args = wait->call.args;
    enum syscall_role role = wait->type->role;
    if (wait->descriptors.count == 1)
        return process_of_pidfd(wait, wait->descriptors.items->fd);
    if (role == ROLE_WAIT_ID && (int)args[0] == BY_PIDFD)
        return process_of_pidfd(wait, (int)args[1]);
    pid_t id = role == ROLE_WAIT_PID                           ? (pid_t)args[0]
               : role == ROLE_WAIT_ID && (int)args[0] == P_PID ? (pid_t)args[1]
                                                               : 0;
    if (id > 0)
        return thread_in_namespace(survey, wait->pid, (uint32_t)id);
    struct pid_list children = {0};
    pid_t only = list_children(wait, &children) && children.count == 1 ? *children.items : 0;
    vec_free(&children);
    return only;
}

struct blocker awaited_child(struct survey *survey, const struct wait *wait)
{
    pid_t pid = find_child(survey, wait);
    return pid > 0 ? (struct blocker){pid, only_thread(pid), .evidence = EVIDENCE_CHILD}
                   : (struct blocker){0};
}
