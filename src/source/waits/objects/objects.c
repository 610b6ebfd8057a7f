#include "source/waits/objects/objects.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/units.h"
#include "source/waits/objects/futexes.h"

/* Past this many, a set's members are not looked at. */
#define MAX_MEMBERS 8

/* In the ioctls of type 'd', from drm.h. */
enum { DRM_WAIT_VBLANK = 0x3a, DRM_FIRST_MODE = 0xa0, DRM_LAST_MODE = 0xbe };

struct wait_channel {
    const char *pattern;
    enum waited_on waited_on;
};

/* Kernel functions that say more than the system call does. */
static const struct wait_channel wait_channels[] = {
    {"do_signal_stop*", WAITED_ON_STOPPED},
    {"get_signal*", WAITED_ON_STOPPED},
    {"ptrace_stop*", WAITED_ON_STOPPED},
    {"do_jobctl_trap*", WAITED_ON_STOPPED},
    {"do_freezer_trap*", WAITED_ON_STOPPED},
    {"__refrigerator", WAITED_ON_STOPPED},
    {"*mem_cgroup_handle_over_high*", WAITED_ON_MEMORY},
    {"reclaim_throttle*", WAITED_ON_MEMORY},
    {"throttle_direct_reclaim*", WAITED_ON_MEMORY},
    {"*congestion_wait", WAITED_ON_MEMORY},
    {"shrink_*_list*", WAITED_ON_MEMORY},
    {"*dma_fence_*wait*", WAITED_ON_GPU},
};

/* The same, for when the call says nothing or cannot tell a pipe from a file. */
static const struct wait_channel fallback_channels[] = {
    {"*nanosleep*", WAITED_ON_TIMER},
    {"fifo_open*", WAITED_ON_PIPE},
    {"wait_for_partner*", WAITED_ON_PIPE},
    {"*folio_*", WAITED_ON_FILE},
    {"*_page_bit*", WAITED_ON_FILE},
    {"*lock_page*", WAITED_ON_FILE},
    {"filemap_*", WAITED_ON_FILE},
    {"*qos_wait", WAITED_ON_FILE},
    {"balance_dirty_pages*", WAITED_ON_FILE},
    {"handle_userfault*", WAITED_ON_MEMORY},
};

/* --- Timeouts. --- */

/* The clock that the timeout is a deadline on, or -1 if it is a length of time. */
static clockid_t deadline_clock(const struct wait *wait)
{
    const uint64_t *args = wait->call.args;
    if (wait->type->role == ROLE_CLOCK_SLEEP)
        return args[1] & TIMER_ABSTIME ? (clockid_t)args[0] : -1;
    if (wait->type->role != ROLE_FUTEX || wait->futex.command == FUTEX_WAIT)
        return -1;
    return args[1] & FUTEX_CLOCK_REALTIME || wait->futex.command == FUTEX_LOCK_PI ? CLOCK_REALTIME
                                                                                  : CLOCK_MONOTONIC;
}

/* The argument in nanoseconds, or 0 for none. */
static uint64_t timeout_argument(const struct wait *wait)
{
    enum timeout_form form = wait->type->timeout_form;
    uint64_t argument = wait->call.args[wait->type->timeout], time[2];
    if (form == TIMEOUT_MS)
        return (uint64_t)MAX((int)argument, 0) * MILLISECOND;
    if (form == TIMEOUT_NONE || !argument || wait->is_over ||
        procfs_read_memory(wait->tid, argument, time, sizeof time) != sizeof time ||
        time[0] > INT64_MAX / SECOND || time[1] > SECOND)
        return 0;
    return time[0] * SECOND + time[1] * (form == TIMEOUT_TIMEVAL ? MICROSECOND : 1);
}

static uint64_t timeout_of(const struct survey *survey, const struct wait *wait)
{
    if (wait->type->role == ROLE_FUTEX && wait->waited_on != WAITED_ON_FUTEX)
        return 0;
    uint64_t argument_ns = timeout_argument(wait);
    clockid_t clock = deadline_clock(wait);
    if (!argument_ns || clock == -1)
        return wait->began_unseen ? 0 : argument_ns;
    struct timespec now;
    if (clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock_gettime(clock, &now) < 0)
        return 0;
    struct clock_pair pair = clock_correlate(survey->clock, clock);
    return minus(argument_ns, clock_to_other(pair, wait->start_ns));
}

/* --- Descriptors. --- */

static void on_socket(struct survey *survey, bool may_search, struct wait *wait)
{
    struct descriptor *socket = wait->descriptors.items;
    struct socket_peer peer;
    wait->needs_search = !sockets_find(&survey->sockets, wait->tid, socket->fd, socket->file.inode,
                                       may_search, &peer);
    wait->waited_on = peer.waited_on;
    socket->peer_inode = peer.inode;
    if (peer.address[0])
        snprintf(wait->name, sizeof wait->name, "%s", peer.address);
}

/* A card's events, and its mode setting, wait for the screen. */
static bool is_for_display(const struct wait *wait)
{
    unsigned request = (unsigned)wait->call.args[1], number = _IOC_NR(request);
    if (strncmp(wait->name, "/dev/dri/card", strlen("/dev/dri/card")) != 0)
        return false;
    return wait->type->role != ROLE_IOCTL || number == DRM_WAIT_VBLANK ||
           (number >= DRM_FIRST_MODE && number <= DRM_LAST_MODE);
}

static void on_lone_descriptor(struct survey *survey, bool may_search, struct wait *wait)
{
    if (!descriptor_read(wait->tid, wait->descriptors.items, wait->name))
        return;
    wait->waited_on = wait->descriptors.items->waited_on;
    if (wait->waited_on == WAITED_ON_SOCKET)
        on_socket(survey, may_search, wait);
    else if (wait->waited_on == WAITED_ON_GPU && is_for_display(wait))
        wait->waited_on = WAITED_ON_DISPLAY;
}

static void on_descriptor(struct survey *survey, bool may_search, struct wait *wait)
{
    enum syscall_role role = wait->type->role;
    vec_push(&wait->descriptors,
             (struct descriptor){(int)wait->call.args[0], .is_written = role == ROLE_WRITE});
    on_lone_descriptor(survey, may_search, wait);
    int command = (int)wait->call.args[1];
    if (role == ROLE_FLOCK ||
        (role == ROLE_FCNTL && (command == F_SETLKW || command == F_OFD_SETLKW)))
        wait->waited_on = WAITED_ON_FILE_LOCK;
}

/* Listing a set holds up the threads that use it, so one that had several members is listed again
 * only in a search, and a large one not at all. */
static bool list_epoll(struct survey *survey, bool may_search, struct wait *wait)
{
    struct map *sizes = &survey_process(survey, wait->pid)->epoll_sizes;
    uint32_t fd = (uint32_t)wait->call.args[0];
    size_t size = map_number(sizes, fd);
    wait->needs_search = size > 1 && size <= MAX_MEMBERS && !may_search;
    if (size > MAX_MEMBERS || wait->needs_search)
        return false;
    bool is_small = epoll_is_safe_to_list(wait->tid, wait->urgency) &&
                    epoll_members(wait->tid, (int)fd, MAX_MEMBERS, &wait->descriptors);
    map_set_number(sizes, fd, is_small ? MAX(wait->descriptors.count, 1) : MAX_MEMBERS + 1);
    return is_small;
}

static void on_set(struct survey *survey, bool may_search, struct wait *wait)
{
    enum syscall_role role = wait->type->role;
    const uint64_t *args = wait->call.args;
    bool is_empty = role != ROLE_EPOLL && !(unsigned)args[role == ROLE_POLL];
    bool is_listed =
        !wait->is_over &&
        (role == ROLE_EPOLL  ? list_epoll(survey, may_search, wait)
         : role == ROLE_POLL ? poll_members(wait->tid, args, MAX_MEMBERS, &wait->descriptors)
                             : select_members(wait->tid, args, MAX_MEMBERS, &wait->descriptors));
    if (!is_listed)
        wait->descriptors.count = 0;
    /* Another thread can add to an epoll set, so an empty one is no mere sleep. */
    is_empty |= role != ROLE_EPOLL && is_listed && !wait->descriptors.count;
    wait->waited_on = is_empty ? WAITED_ON_TIMER : WAITED_ON_POLL;
    if (role == ROLE_EPOLL)
        snprintf(wait->name, sizeof wait->name, "epoll %d", (int)args[0]);
    if (wait->descriptors.count == 1)
        on_lone_descriptor(survey, may_search, wait);
}

/* --- The rest. --- */

static void on_mapped_file(struct survey *survey, struct wait *wait)
{
    const struct file_mapping *mapping =
        survey_mapping(survey, wait->pid, wait->tid, wait->call.args[0], wait->start_ns);
    wait->waited_on = WAITED_ON_FILE;
    snprintf(wait->name, sizeof wait->name, "%s", mapping ? mapping->path : "");
}

static void consult_wait_channel(struct wait *wait)
{
    char channel[128];
    struct procfs_task task;
    enum waited_on waited_on = WAITED_ON_UNKNOWN;
    if (!procfs_wait_channel(wait->pid, wait->tid, channel, sizeof channel)) {
        channel[0] = '\0';
        if (procfs_task(wait->pid, wait->tid, &task) && (task.state == 'T' || task.state == 't'))
            waited_on = WAITED_ON_STOPPED;
    }
    for (size_t i = 0; !waited_on && i < COUNT_OF(wait_channels); i++)
        if (fnmatch(wait_channels[i].pattern, channel, 0) == 0)
            waited_on = wait_channels[i].waited_on;
    bool is_vague = wait->type->role == ROLE_FILES || wait->type->role == ROLE_MEMORY ||
                    wait->type->role == ROLE_OTHER || wait->type->role == ROLE_SPAWN;
    for (size_t i = 0; is_vague && !waited_on && i < COUNT_OF(fallback_channels); i++)
        if (fnmatch(fallback_channels[i].pattern, channel, 0) == 0)
            waited_on = fallback_channels[i].waited_on;
    if (waited_on == WAITED_ON_STOPPED) {
        wait->name[0] = '\0';
        wait->timeout_ns = 0;
        wait->needs_search = false;
    }
    if (waited_on && !(waited_on == WAITED_ON_GPU && wait->waited_on == WAITED_ON_DISPLAY))
        wait->waited_on = waited_on;
    else if (wait->type->role == ROLE_SPAWN && strstr(channel, "kernel_clone"))
        wait->waited_on = WAITED_ON_CHILD;
}

/* Its system calls have other numbers. */
static bool is_32_bit(const struct process *process)
{
    return process->code.space.count && vec_last(&process->code.space)->end <= UINT32_MAX;
}

void wait_find_object(struct survey *survey, const struct task *task, const struct raw_stack *stack,
                      bool may_search, struct wait *wait)
{
    static const enum waited_on by_role[ROLE_END] = {
        [ROLE_FILES] = WAITED_ON_FILE,        [ROLE_SLEEP] = WAITED_ON_TIMER,
        [ROLE_CLOCK_SLEEP] = WAITED_ON_TIMER, [ROLE_SIGNAL] = WAITED_ON_SIGNAL,
        [ROLE_WAIT_PID] = WAITED_ON_CHILD,    [ROLE_WAIT_ID] = WAITED_ON_CHILD,
        [ROLE_MEMORY] = WAITED_ON_MEMORY,
    };
    wait->type = syscall_type(is_32_bit(task->process) ? -1 : wait->call.number);
    enum syscall_role role = wait->type->role;
    wait->waited_on = by_role[role];
    wait->name[0] = '\0';
    wait->descriptors.count = 0;
    wait->needs_search = false;
    if (role >= ROLE_READ && role <= ROLE_FCNTL)
        on_descriptor(survey, may_search, wait);
    else if (role >= ROLE_POLL && role <= ROLE_EPOLL)
        on_set(survey, may_search, wait);
    else if (role == ROLE_FUTEX)
        futex_describe(survey, task, stack, wait);
    else if (role == ROLE_MAPPED)
        on_mapped_file(survey, wait);
    wait->timeout_ns = timeout_of(survey, wait);
    if (!wait->is_over)
        consult_wait_channel(wait);
}

struct wait_object wait_object_of(const struct wait *wait)
{
    return (struct wait_object){.syscall =
                                    wait->waited_on == WAITED_ON_STOPPED ? NULL : wait->type->name,
                                .name = wait->name[0] ? wait->name : NULL,
                                .timeout_ns = wait->timeout_ns,
                                .waited_on = wait->waited_on};
}
