#include "trace/invitation.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

bool invitation_from_environment(struct invitation *invitation)
{
    const char *text = secure_getenv(INVITATION_VARIABLE);
    size_t size = text ? strnlen(text, sizeof *invitation) : 0;
    if (size < offsetof(struct invitation, reserved))
        return false;
    *invitation = (struct invitation){0};
    memcpy(invitation, text, size);
    return true;
}

/* Anyone may take an abstract name once its owner has gone. */
static bool is_trusted(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

static bool connect_to(int fd, const struct invitation *invitation, const char *prefix)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(stpcpy(address.sun_path + 1, prefix), invitation->socket, sizeof invitation->socket);
    socklen_t size =
        offsetof(struct sockaddr_un, sun_path) + 1 + strlen(prefix) + sizeof invitation->socket;
    return connect(fd, (struct sockaddr *)&address, size) == 0;
}

static bool send_segment(int fd, const struct invitation *invitation, int segment_fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof segment_fd)] = {0};
    struct iovec secret = {(void *)invitation->secret, sizeof invitation->secret};
    struct msghdr message = {.msg_iov = &secret,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof segment_fd);
    memcpy(CMSG_DATA(rights), &segment_fd, sizeof segment_fd);
    return sendmsg(fd, &message, MSG_NOSIGNAL) > 0;
}

int invitation_connect(const struct invitation *invitation, const char *prefix)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect_to(fd, invitation, prefix) && is_trusted(fd)))
        return fd;
    close(fd);
    return -1;
}

bool invitation_accept(const struct invitation *invitation, int segment_fd)
{
    int fd = invitation_connect(invitation, INVITATION_SOCKET_PREFIX);
    if (fd < 0)
        return false;
    bool is_sent = send_segment(fd, invitation, segment_fd);
    close(fd);
    return is_sent;
}
