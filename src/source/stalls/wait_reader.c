#include "source/stalls/wait_reader.h"

#include <linux/futex.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "source/waits/objects/descriptors.h"
#include "source/waits/objects/syscalls.h"

/* A larger set can only be one of connections. */
#define MOST_MEMBERS 64

#define SOCKETS_KEPT_NS SECOND

/* A process that serves one connection has its loop among this many. */
#define HANDLERS_DESCRIPTORS 32

/* False if there are too many to list. */
static bool list_members(pid_t tid, const struct procfs_syscall *call,
                         struct descriptor_list *members)
{
    enum syscall_role role = syscall_type(call->number)->role;
    if (role == ROLE_POLL)
        return poll_members(tid, call->args, MOST_MEMBERS, members);
    if (role == ROLE_SELECT)
        return select_members(tid, call->args, MOST_MEMBERS, members);
    if (role == ROLE_EPOLL)
        return epoll_members(tid, (int)call->args[0], MOST_MEMBERS, members);
    vec_push(members, (struct descriptor){.fd = (int)call->args[0]});
    return true;
}

static enum input_kind input_of(pid_t tid, struct descriptor *member)
{
    char name[MAX_OBJECT_NAME];
    if (!descriptor_read(tid, member, name))
        return INPUT_OTHER;
    return member->waited_on == WAITED_ON_SOCKET ? INPUT_SOCKET
           : member->waited_on == WAITED_ON_PIPE ? INPUT_PIPE
                                                 : INPUT_OTHER;
}

enum input_kind wait_input(pid_t tid, const struct procfs_syscall *call)
{
    struct descriptor_list members = {0};
    enum input_kind input = list_members(tid, call, &members) ? INPUT_OTHER : INPUT_SOCKET;
    for (size_t i = 0; i < members.count && input != INPUT_SOCKET; i++) {
        enum input_kind own = input_of(tid, &members.items[i]);
        input = MAX(input, own);
    }
    vec_free(&members);
    return input;
}

static enum wait_class class_of(pid_t tid, const struct procfs_syscall *call,
                                struct descriptor_list *members)
{
    enum syscall_role role = syscall_type(call->number)->role;
    if (role == ROLE_EPOLL || call->number == SYS_io_uring_enter)
        return WAIT_QUEUE;
    if (call->number == SYS_accept || call->number == SYS_accept4)
        return WAIT_ACCEPT;
    if (role != ROLE_READ && role != ROLE_POLL && role != ROLE_SELECT)
        return WAIT_OTHER;
    if (!list_members(tid, call, members) || members->count > 1)
        return WAIT_POLL;
    return members->count && !members->items[0].is_written &&
                   (role != ROLE_READ || input_of(tid, members->items) != INPUT_OTHER)
               ? WAIT_READ
               : WAIT_OTHER;
}

/* 0 if it is closed. */
static uint64_t inode_of(pid_t tid, int fd)
{
    struct file_id file;
    return descriptor_file(tid, fd, &file) ? file.inode : 0;
}

/* A loop's lowest descriptor is the likeliest to last as long as the loop. */
struct seen_wait wait_classify(pid_t tid, const struct procfs_syscall *call)
{
    struct descriptor_list members = {0};
    struct seen_wait wait = {class_of(tid, call, &members), -1, call->sp, call->pc, .visits = 1};
    wait.is_read_call = wait.class == WAIT_READ && syscall_type(call->number)->role == ROLE_READ;
    if (wait.class == WAIT_QUEUE || wait.class == WAIT_ACCEPT)
        wait.fd = (int)call->args[0];
    vec_each (member, &members)
        wait.fd = wait.fd < 0 ? member->fd : MIN(wait.fd, member->fd);
    if (wait.class != WAIT_QUEUE && wait.fd >= 0)
        wait.inode = inode_of(tid, wait.fd);
    vec_free(&members);
    return wait;
}

bool wait_is_on_futex(const struct procfs_syscall *call)
{
    return syscall_type(call->number)->role == ROLE_FUTEX;
}

bool wait_is_on_condition(const struct procfs_syscall *call)
{
    return wait_is_on_futex(call) && ((int)call->args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
}

bool wait_is_sleep(const struct procfs_syscall *call)
{
    enum syscall_role role = syscall_type(call->number)->role;
    return role == ROLE_SLEEP || role == ROLE_CLOCK_SLEEP ||
           (role == ROLE_SELECT && !call->args[0]) || (role == ROLE_POLL && !call->args[1]);
}

bool wait_is_closed(pid_t tid, const struct seen_wait *wait)
{
    if (wait->class != WAIT_QUEUE)
        return wait->inode && inode_of(tid, wait->fd) != wait->inode;
    char name[MAX_OBJECT_NAME];
    return !descriptor_read(tid, &(struct descriptor){.fd = wait->fd}, name) ||
           (!strstr(name, "eventpoll") && !strstr(name, "io_uring"));
}

uint64_t socket_inode(pid_t tid, int fd)
{
    struct descriptor descriptor = {.fd = fd};
    return input_of(tid, &descriptor) == INPUT_SOCKET ? descriptor.file.inode : 0;
}

int wait_next_descriptor(pid_t pid, pid_t tid, const struct procfs_syscall *call)
{
    struct descriptor_list members = {0};
    size_t count = list_members(tid, call, &members) ? members.count : 0, socket_count = 0;
    for (size_t i = 0; i < count && socket_count < 2; i++)
        socket_count += input_of(tid, &members.items[i]) == INPUT_SOCKET;
    vec_free(&members);
    if (socket_count != 1)
        return 0;
    int fd = 0;
    while (fd < MOST_MEMBERS && inode_of(tid, fd))
        fd++;
    struct procfs_syscall again;
    if (procfs_syscall(pid, tid, &again) < 0 || again.sp != call->sp || again.pc != call->pc)
        return -1;
    return fd < MOST_MEMBERS ? fd : 0;
}

static bool may_search(struct side_finder *finder, uint64_t now_ns)
{
    if (now_ns - finder->emptied_ns >= SOCKETS_KEPT_NS) {
        sockets_free(&finder->sockets);
        finder->emptied_ns = now_ns;
    }
    budget_earn(&finder->budget, now_ns);
    return budget_allows(&finder->budget, URGENCY_END - 1);
}

static struct socket_peer peer_of(struct side_finder *finder, pid_t tid,
                                  const struct descriptor *socket)
{
    struct socket_peer peer;
    if (!sockets_find(&finder->sockets, tid, socket->fd, socket->file.inode, false, &peer))
        sockets_find(&finder->sockets, tid, socket->fd, socket->file.inode, true, &peer);
    return peer;
}

bool wait_side(struct side_finder *finder, pid_t tid, const struct procfs_syscall *call,
               uint64_t now_ns, enum socket_side *side, bool *has_listener)
{
    if (!may_search(finder, now_ns))
        return false;
    uint64_t before_ns = own_cpu_ns();
    struct descriptor_list members = {0};
    size_t count = list_members(tid, call, &members) ? members.count : 0, socket_count = 0;
    *side = SIDE_UNKNOWN;
    for (size_t i = 0; i < count && (*side || !socket_count); i++) {
        if (input_of(tid, &members.items[i]) != INPUT_SOCKET)
            continue;
        struct socket_peer peer = peer_of(finder, tid, &members.items[i]);
        *side = socket_count++ && peer.side != *side ? SIDE_UNKNOWN : peer.side;
        *has_listener |= peer.is_listener;
    }
    vec_free(&members);
    budget_spend(&finder->budget, URGENCY_END - 1, own_cpu_ns() - before_ns);
    return true;
}

bool queue_serves(struct side_finder *finder, pid_t tid, int queue, uint64_t now_ns)
{
    if (!may_search(finder, now_ns))
        return false;
    uint64_t before_ns = own_cpu_ns();
    struct descriptor_list members = {0};
    char name[MAX_OBJECT_NAME];
    descriptor_read(tid, &(struct descriptor){.fd = queue}, name);
    bool serves = !strstr(name, "eventpoll") || !epoll_members(tid, queue, MOST_MEMBERS, &members);
    for (size_t i = 0; i < members.count && !serves; i++) {
        if (input_of(tid, &members.items[i]) != INPUT_SOCKET)
            continue;
        struct socket_peer peer = peer_of(finder, tid, &members.items[i]);
        serves = peer.side == SIDE_SERVER || (!peer.side && peer.address[0]);
    }
    vec_free(&members);
    budget_spend(&finder->budget, URGENCY_END - 1, own_cpu_ns() - before_ns);
    return serves;
}

static bool holds_handed_connection(struct side_finder *finder, pid_t pid, pid_t parent, int queue)
{
    struct descriptor_list members = {0};
    size_t count = epoll_members(pid, queue, MOST_MEMBERS, &members) ? members.count : 0;
    bool holds = false;
    for (struct descriptor *member = members.items; count-- && !holds; member++)
        holds = input_of(pid, member) == INPUT_SOCKET &&
                inode_of(parent, member->fd) != member->file.inode &&
                peer_of(finder, pid, member).side == SIDE_SERVER;
    vec_free(&members);
    return holds;
}

static uint64_t program_inode(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

int find_handed_queue(struct side_finder *finder, pid_t pid, uint64_t now_ns)
{
    struct procfs_task task;
    if (!may_search(finder, now_ns) || !procfs_task(pid, pid, &task))
        return -1;
    /* A sampler that polls does not see an exec. A parent of another user shows no program. */
    uint64_t parents = program_inode(task.parent);
    if (task.parent == getpid() || (parents && parents != program_inode(pid)))
        return -1;
    uint64_t before_ns = own_cpu_ns();
    int found = -1;
    for (int fd = 0; fd < HANDLERS_DESCRIPTORS && found < 0; fd++)
        if (!wait_is_closed(pid, &(struct seen_wait){WAIT_QUEUE, .fd = fd}) &&
            holds_handed_connection(finder, pid, task.parent, fd))
            found = fd;
    budget_spend(&finder->budget, URGENCY_END - 1, own_cpu_ns() - before_ns);
    return found;
}
