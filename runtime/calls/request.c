#include "calls/request.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "calls/plans.h"
#include "calls/writer.h"
#include "trace/invitation.h"
#include "trace/segment.h"

/* The program goes on untraced after so many looks that find the recorder standing still. */
#define LOOK_MS 250
#define STILL_LOOKS 20

/* The heartbeat at which it last did. Nobody waits again until that changes. */
static uint64_t stalled_heartbeat = UINT64_MAX;

static bool wait_for(int socket)
{
    uint64_t heartbeat = segment->heartbeat;
    for (unsigned looks = 0; looks < STILL_LOOKS; looks++) {
        if (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, LOOK_MS) > 0)
            return true;
        if (segment->heartbeat != heartbeat)
            looks = 0;
        heartbeat = segment->heartbeat;
    }
    stalled_heartbeat = heartbeat;
    return false;
}

/* `fd` gets the descriptor that comes with it, or -1. */
static bool receive(int socket, void *bytes, size_t size, int *fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)];
    struct iovec part = {bytes, size};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    *fd = -1;
    if (!wait_for(socket) || recvmsg(socket, &message, MSG_CMSG_CLOEXEC) != (ssize_t)size)
        return false;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(rights), sizeof *fd);
    return true;
}

static void apply_replies(int socket, const struct plan_request *request, bool are_threads_about)
{
    struct plan_reply reply;
    for (int fd; receive(socket, &reply, sizeof reply, &fd) && reply.module < request->count;) {
        uint32_t result =
            plans_apply(fd, reply.size, request->biases[reply.module], are_threads_about);
        if (fd >= 0)
            close(fd);
        send(socket, &result, sizeof result, MSG_NOSIGNAL);
    }
}

bool request_plans(struct plan_request *request, bool are_threads_about)
{
    bool is_there = segment_is_on() && segment->heartbeat != stalled_heartbeat;
    int socket = is_there ? invitation_connect(&segment->invitation, PLAN_SOCKET_PREFIX) : -1;
    if (socket < 0)
        return false;
    memcpy(request->secret, segment->invitation.secret, sizeof request->secret);
    struct plan_settings settings = {0};
    int none;
    if (send(socket, request, sizeof *request, MSG_NOSIGNAL) > 0 &&
        receive(socket, &settings, sizeof settings, &none)) {
        writer_configure(&settings);
        apply_replies(socket, request, are_threads_about);
    }
    close(socket);
    return settings.wants_libraries;
}
