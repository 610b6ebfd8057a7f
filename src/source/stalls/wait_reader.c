#include "source/stalls/wait_reader.h"

#include <sys/syscall.h>

#include "source/waits/descriptors.h"
#include "source/waits/syscalls.h"

/* A larger set can only be one of connections. */
#define MOST_MEMBERS 64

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

static enum wait_class class_of(pid_t tid, const struct procfs_syscall *call)
{
    enum syscall_role role = syscall_type(call->number)->role;
    if (role == ROLE_EPOLL || call->number == SYS_io_uring_enter)
        return WAIT_QUEUE;
    if (call->number == SYS_accept || call->number == SYS_accept4)
        return WAIT_ACCEPT;
    if (role != ROLE_READ && role != ROLE_POLL && role != ROLE_SELECT)
        return WAIT_OTHER;
    struct descriptor_list members = {0};
    enum wait_class class = WAIT_OTHER;
    if (!list_members(tid, call, &members) || members.count > 1)
        class = WAIT_POLL;
    else if (members.count && !members.items[0].is_written &&
             (role != ROLE_READ || input_of(tid, members.items) != INPUT_OTHER))
        class = WAIT_READ;
    vec_free(&members);
    return class;
}

struct seen_wait wait_classify(pid_t tid, const struct procfs_syscall *call)
{
    return (struct seen_wait){class_of(tid, call), (int)call->args[0], call->sp, call->pc, 1};
}

bool wait_is_on_futex(const struct procfs_syscall *call)
{
    return syscall_type(call->number)->role == ROLE_FUTEX;
}

bool queue_is_closed(pid_t tid, int fd)
{
    char name[MAX_OBJECT_NAME];
    return !descriptor_read(tid, &(struct descriptor){.fd = fd}, name) ||
           (!strstr(name, "eventpoll") && !strstr(name, "io_uring"));
}
