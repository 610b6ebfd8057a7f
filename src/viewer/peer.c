#include "viewer/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* The same in every network namespace. */
#define LOOPBACK_INDEX 1

/* Asks the kernel for the socket whose ends are those of ours, swapped. One that is bound to a
 * device is found only if that device is named. */
static bool find_owner(int socket_fd, uid_t *owner)
{
    struct sockaddr_in ours = {0}, theirs = {0};
    if (getsockname(socket_fd, (struct sockaddr *)&ours, &(socklen_t){sizeof ours}) < 0 ||
        getpeername(socket_fd, (struct sockaddr *)&theirs, &(socklen_t){sizeof theirs}) < 0)
        return false;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {{sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
                  {AF_INET, IPPROTO_TCP, .idiag_states = ~0U,
                   .id = {theirs.sin_port,
                          ours.sin_port,
                          {theirs.sin_addr.s_addr},
                          {ours.sin_addr.s_addr},
                          LOOPBACK_INDEX,
                          .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer = {0};
    int diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (diag < 0)
        return false;
    bool is_found = send(diag, &question, sizeof question, 0) == sizeof question &&
                    recv(diag, &answer, sizeof answer, 0) == sizeof answer &&
                    answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(diag);
    /* A socket that is closing may have lost its owner, and then reads as root's. */
    *owner = answer.body.idiag_inode ? answer.body.idiag_uid : (uid_t)-1;
    return is_found;
}

bool peer_is_another_user(int socket_fd)
{
    const char *sudo_user = getenv("SUDO_UID");
    uid_t owner;
    return find_owner(socket_fd, &owner) && owner != 0 && owner != getuid() &&
           !(sudo_user && owner == strtoul(sudo_user, NULL, 10));
}
