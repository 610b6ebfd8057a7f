#include "source/inprocess/reception.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/units.h"
#include "source/inprocess/timebase.h"

#define MAX_CALLERS 512
#define PATIENCE_NS (10 * SECOND)

static void fill_at_random(char *text, size_t size)
{
    while (getrandom(text, size, 0) < 0 && errno == EINTR)
        continue;
    for (size_t i = 0; i < size; i++)
        text[i] = (char)('a' + (uint8_t)text[i] % 26);
}

const struct invitation *reception_invitation(void)
{
    /* A command's environment is settled before there is a source to keep this in. */
    static struct invitation invitation;
    if (!invitation.clock) {
        fill_at_random(invitation.socket, sizeof invitation.socket);
        fill_at_random(invitation.secret, sizeof invitation.secret);
        invitation.clock = (char)('0' + timebase_best_clock());
    }
    return &invitation;
}

void reception_open(struct reception *reception)
{
    const struct invitation *invitation = reception_invitation();
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length =
        snprintf(address.sun_path + 1, sizeof address.sun_path - 1, INVITATION_SOCKET_PREFIX "%.*s",
                 (int)sizeof invitation->socket, invitation->socket);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)) {
        close(fd);
        fd = -1;
    }
    *reception = (struct reception){.fd = fd};
}

void reception_close(struct reception *reception)
{
    vec_each (caller, &reception->callers)
        close(caller->fd);
    vec_free(&reception->callers);
    if (reception->fd >= 0)
        close(reception->fd);
}

/* Returns the first, or -1, and closes the rest. */
static int take_descriptor(struct msghdr *message)
{
    int fds[2] = {-1, -1};
    struct cmsghdr *rights = CMSG_FIRSTHDR(message);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(rights), MIN(sizeof fds, rights->cmsg_len - CMSG_LEN(0)));
    if (fds[1] >= 0)
        close(fds[1]);
    return fds[0];
}

/* False if the caller has not spoken yet. */
static bool hear(int fd, void (*take)(void *context, pid_t pid, int segment_fd), void *context)
{
    const struct invitation *invitation = reception_invitation();
    char secret[sizeof invitation->secret];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
    struct iovec part = {secret, sizeof secret};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno != EAGAIN;
    int segment_fd = take_descriptor(&message);
    struct ucred peer;
    socklen_t peer_size = sizeof peer;
    if (segment_fd < 0)
        return true;
    if (size == sizeof secret && memcmp(secret, invitation->secret, sizeof secret) == 0 &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0 && peer.pid > 0)
        take(context, peer.pid, segment_fd);
    else
        close(segment_fd);
    return true;
}

void reception_serve(struct reception *reception, uint64_t now_ns,
                     void (*take)(void *context, pid_t pid, int segment_fd), void *context)
{
    /* An accept() that finds nobody costs several times a poll(). */
    bool is_called = poll(&(struct pollfd){.fd = reception->fd, .events = POLLIN}, 1, 0) > 0;
    while (is_called && reception->callers.count < MAX_CALLERS) {
        int fd = accept4(reception->fd, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0)
            break;
        vec_push(&reception->callers, (struct caller){fd, now_ns});
    }
    size_t kept = 0;
    vec_each (caller, &reception->callers) {
        if (hear(caller->fd, take, context) || now_ns - caller->since_ns > PATIENCE_NS)
            close(caller->fd);
        else
            reception->callers.items[kept++] = *caller;
    }
    reception->callers.count = kept;
}
