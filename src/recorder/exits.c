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

#define UNKNOWN (-1)

struct watched {
    int pidfd; /* Or -1. */
    struct death death;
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

    /* The kernel's count of out-of-memory kills: a second ago, and as far as it is accounted for.
     */
    uint64_t recent_kills, explained_kills, counted_at_ns;
};

static uint64_t count_oom_kills(void)
{
    char text[16384];
    file_read_text(text, sizeof text, "/proc/vmstat");
    const char *line = strstr(text, "\noom_kill ");
    return line ? strtoull(line + strlen("\noom_kill "), NULL, 10) : 0;
}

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
    exits->recent_kills = exits->explained_kills = count_oom_kills();
    if (!exits->pidfds_keep_status)
        exits->connector = exit_connector_open();
    return exits;
}

static void watched_free(struct watched *watched)
{
    file_close(&watched->pidfd);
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

/* The kernel counts a kill before it sends the signal, but does not say whose it is. So each is
 * laid to the first recorded process that dies of SIGKILL within a second or two. */
static void tell(struct exits *exits, struct watched *watched, int signal)
{
    if (watched->is_told)
        return;
    watched->is_told = true;
    watched->death.signal = signal;
    watched->death.is_out_of_memory =
        signal == SIGKILL && count_oom_kills() > exits->explained_kills;
    exits->explained_kills += watched->death.is_out_of_memory;
    exits->tell(exits->context, &watched->death);
}

void exits_follow(struct exits *exits, const struct task_change *change)
{
    const struct task *task = change->task;
    struct watched *watched = watch(exits, task->process->pid);
    struct death *death = &watched->death;
    memcpy(death->name, task->process->name, sizeof death->name);
    death->first_seen_ns = death->first_seen_ns ?: change->time_ns;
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
    if (now_ns - exits->counted_at_ns >= SECOND) {
        exits->counted_at_ns = now_ns;
        exits->explained_kills = MAX(exits->explained_kills, exits->recent_kills);
        exits->recent_kills = count_oom_kills();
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
