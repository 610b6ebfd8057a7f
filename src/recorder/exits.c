#include "recorder/exits.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "recorder/exit_connector.h"

/* The first version of struct pidfd_info, which older headers lack. */
struct pidfd_exit_info {
    uint64_t mask, cgroup_id;
    uint32_t ids[11];
    int32_t exit_code;
};

#define PIDFD_GET_EXIT_INFO _IOWR(0xff, 11, struct pidfd_exit_info)
#define PIDFD_HAS_EXIT (1u << 3)

/* How long a status is looked for. One that is not there by then is not coming. */
#define PATIENCE_NS (200 * MILLISECOND)

/* How far apart a parent's end may be seen from that of a child that dies with it. */
#define FAMILY_END_NS (250 * MILLISECOND)

#define UNKNOWN (-1)

struct watched {
    int pidfd; /* Or -1. */
    struct death death;
    pid_t parent;
    struct oom_member *oom_member; /* Or NULL. */
    bool is_told, has_read_stat;
    uint64_t give_up_ns;
};

struct exits {
    void (*tell)(void *context, const struct death *death);
    void *context;
    bool pidfds_keep_status;
    int highest_fd;
    struct exit_connector *connector; /* Or NULL. */
    struct map living;                /* By pid. */
    VEC(struct watched *) ended;
    struct oom_kills *oom_kills;
    struct map end_times[2]; /* By pid, for those that ended in this second and in the last. */
    uint64_t aged_at_ns;
};

struct exits *exits_new(void (*tell)(void *context, const struct death *death), void *context)
{
    struct exits *exits = must_calloc(1, sizeof *exits);
    struct rlimit files;
    struct utsname system;
    getrlimit(RLIMIT_NOFILE, &files);
    uname(&system);
    /* The sampler needs descriptors more than this does. */
    *exits = (struct exits){tell, context, strverscmp(system.release, "6.15") >= 0,
                            .highest_fd = (int)MIN(files.rlim_cur / 4, INT32_MAX)};
    exits->oom_kills = oom_kills_new();
    if (!exits->pidfds_keep_status)
        exits->connector = exit_connector_open();
    return exits;
}

static void watched_free(struct watched *watched)
{
    file_close(&watched->pidfd);
    oom_member_free(watched->oom_member);
    free(watched);
}

void exits_free(struct exits *exits)
{
    if (!exits)
        return;
    map_each (entry, &exits->living)
        watched_free(entry->pointer);
    vec_each (watched, &exits->ended)
        watched_free(*watched);
    map_free(&exits->living);
    vec_free(&exits->ended);
    oom_kills_free(exits->oom_kills);
    map_free(&exits->end_times[0]);
    map_free(&exits->end_times[1]);
    exit_connector_close(exits->connector);
    free(exits);
}

static struct watched *watch(struct exits *exits, pid_t pid)
{
    struct watched *watched = map_object(&exits->living, (uint32_t)pid, sizeof *watched);
    if (watched->death.pid)
        return watched;
    watched->death.pid = pid;
    int fd = exits->pidfds_keep_status ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    watched->pidfd = file_keep_if(fd, fd <= exits->highest_fd);
    return watched;
}

static void place(struct death *death, const struct task *task, uint64_t time_ns)
{
    death->tid = task->tid;
    death->time_ns = time_ns;
}

/* A child has its parent's cgroup. One that is to have another is moved before its exec. */
static void find_family(struct exits *exits, struct watched *watched,
                        const struct task_change *change)
{
    const struct watched *parent =
        change->parent ? map_pointer(&exits->living, (uint32_t)change->parent->pid) : NULL;
    struct oom_member *member = NULL;
    struct procfs_task task;
    if (parent) {
        watched->parent = parent->death.pid;
        member =
            watched->oom_member ? NULL : oom_member_fork(parent->oom_member, watched->death.pid);
    } else if (change->has_new_space || change->kind == TASK_EXEC ||
               (change->kind == TASK_NAMED && change->task->tid == watched->death.pid)) {
        if (!watched->parent && procfs_task(watched->death.pid, watched->death.pid, &task))
            watched->parent = task.parent;
        member = oom_member_new(exits->oom_kills, watched->death.pid);
    }
    if (member) {
        oom_member_free(watched->oom_member);
        watched->oom_member = member;
    }
}

/* The parent's end may not have been seen yet. */
static bool follows_parent(const struct exits *exits, const struct watched *watched)
{
    uint32_t parent = (uint32_t)watched->parent;
    uint64_t end_ns =
        map_number(&exits->end_times[0], parent) ?: map_number(&exits->end_times[1], parent);
    if (end_ns)
        return watched->death.time_ns < end_ns + FAMILY_END_NS;
    struct procfs_task task;
    return map_pointer(&exits->living, parent) &&
           (!procfs_task(watched->parent, watched->parent, &task) ||
            (task.is_exiting && task.thread_count <= 1));
}

static void tell(struct exits *exits, struct watched *watched, int signal)
{
    if (watched->is_told)
        return;
    watched->is_told = true;
    watched->death.signal = signal;
    watched->death.out_of_memory =
        signal == SIGKILL ? oom_member_verdict(watched->oom_member) : OOM_NO;
    watched->death.follows_parent = follows_parent(exits, watched);
    exits->tell(exits->context, &watched->death);
}

void exits_follow(struct exits *exits, const struct task_change *change)
{
    const struct task *task = change->task;
    struct watched *watched = watch(exits, task->process->pid);
    struct death *death = &watched->death;
    memcpy(death->name, task->process->name, sizeof death->name);
    death->first_seen_ns = death->first_seen_ns ?: change->time_ns;
    find_family(exits, watched, change);
    if (change->kind == TASK_CRASHED && !task->is_ignored) {
        place(death, task, change->time_ns);
        death->stack = change->stack;
        tell(exits, watched, change->signal);
    }
    if (change->kind != TASK_ENDED)
        return;
    /* The main thread stands for the process, unless it ended long before the others. */
    if (!task->is_ignored && (task->tid == death->pid || change->time_ns > death->time_ns + SECOND))
        place(death, task, change->time_ns - 1);
    if (task->tid == death->pid || task->process->thread_count == 1)
        map_set_number(&exits->end_times[0], (uint32_t)death->pid, change->time_ns);
    if (task->process->thread_count == 1) {
        map_remove(&exits->living, (uint32_t)death->pid);
        if (death->tid)
            vec_push(&exits->ended, watched);
        else
            watched_free(watched);
    }
}

static int ask_pidfd(int pidfd)
{
    struct pidfd_exit_info info = {.mask = PIDFD_HAS_EXIT};
    return pidfd >= 0 && ioctl(pidfd, PIDFD_GET_EXIT_INFO, &info) == 0 && info.mask & PIDFD_HAS_EXIT
               ? info.exit_code
               : UNKNOWN;
}

/* A status of 0 there may only mean that we are not allowed to see it. */
static int ask_stat(struct watched *watched)
{
    struct procfs_task task;
    bool is_known = !watched->has_read_stat && procfs_task(watched->death.pid, 0, &task) &&
                    task.is_exiting && task.wait_status;
    watched->has_read_stat = true;
    return is_known ? task.wait_status : UNKNOWN;
}

static int find_status(struct exits *exits, struct watched *watched)
{
    int status = ask_pidfd(watched->pidfd);
    if (status == UNKNOWN)
        status = ask_stat(watched);
    if (status == UNKNOWN) /* Its parent may have waited between those two. */
        status = ask_pidfd(watched->pidfd);
    if (status == UNKNOWN && exits->connector)
        status = exit_connector_take(exits->connector, watched->death.pid) ?: UNKNOWN;
    return status;
}

void exits_poll(struct exits *exits, uint64_t now_ns)
{
    if (exits->connector)
        exit_connector_read(exits->connector, now_ns);
    size_t left = 0;
    vec_each (item, &exits->ended) {
        struct watched *watched = *item;
        int status = find_status(exits, watched);
        if (status != UNKNOWN && WIFSIGNALED(status))
            tell(exits, watched, WTERMSIG(status));
        watched->give_up_ns = watched->give_up_ns ?: now_ns + PATIENCE_NS;
        if (status == UNKNOWN && now_ns < watched->give_up_ns)
            exits->ended.items[left++] = watched;
        else
            watched_free(watched);
    }
    exits->ended.count = left;
    oom_kills_poll(exits->oom_kills);
    if (now_ns - exits->aged_at_ns >= SECOND) {
        exits->aged_at_ns = now_ns;
        map_free(&exits->end_times[1]);
        exits->end_times[1] = exits->end_times[0];
        exits->end_times[0] = (struct map){0};
    }
}

void exits_settle(struct exits *exits, pid_t pid, int wait_status, uint64_t now_ns)
{
    struct watched *watched = map_pointer(&exits->living, (uint32_t)pid);
    vec_each (ended, &exits->ended)
        watched = (*ended)->death.pid == pid ? *ended : watched;
    if (!watched)
        return;
    int status = wait_status == UNKNOWN ? find_status(exits, watched) : wait_status;
    watched->death.tid = watched->death.tid ?: pid;
    watched->death.time_ns = watched->death.time_ns ?: now_ns;
    if (status != UNKNOWN && WIFSIGNALED(status))
        tell(exits, watched, WTERMSIG(status));
}
