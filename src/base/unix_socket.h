/* Unix sockets: abstract addresses, the peer's credentials, and messages that carry a descriptor.
 *
 * All of it is inline and needs nothing else of ours, because the code in runtime/ uses it too. It
 * must call only those functions of the C library that runtime/calls/own_libc.c replaces. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

struct unix_address {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
    };
    socklen_t size;
};

/* The address in the abstract namespace that is `prefix` and then `size` bytes of `name`. */
static inline struct unix_address unix_abstract_address(const char *prefix, const char *name,
                                                        size_t size)
{
    struct unix_address address = {.local = {.sun_family = AF_UNIX}};
    char *end = stpcpy(address.local.sun_path + 1, prefix);
    memcpy(end, name, size);
    address.size = (socklen_t)(end + size - (char *)&address.local);
    return address;
}

/* The process at the other end, as it was when it connected or listened. If that cannot be told,
 * the pid is 0 and the uid is nobody's. */
static inline struct ucred unix_peer(int socket)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

static inline bool unix_peer_is_root_or(int socket, uid_t uid)
{
    uid_t peer = unix_peer(socket).uid;
    return peer == 0 || peer == uid;
}

/* Sends the parts as one message, with `fd` unless that is -1. It never raises SIGPIPE. */
static inline bool unix_send(int socket, struct iovec *parts, size_t count, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    if (fd >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
        *rights = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL) > 0;
}

/* Returns what recv() would. If `*fd` is -1 and descriptors come with the bytes, it gets the first
 * of them. The kernel closes those for which there is no room. */
static inline ssize_t unix_receive(int socket, void *bytes, size_t size, int *fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)];
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = *fd < 0 ? CMSG_LEN(sizeof *fd) : 0};
    ssize_t received = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *rights = received < 0 ? NULL : CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(rights), sizeof *fd);
    return received;
}
