#include "source/waits/objects/sockets.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/vec.h"

/* Each takes a microsecond or two, during which no ring is drained. */
#define MAX_TABLE_ROWS 20000

struct endpoint {
    struct in6_addr address; /* An IPv4 one is mapped. */
    uint32_t port;
};

struct known_socket {
    struct socket_peer peer; /* Of a Unix socket. The rest is for TCP and UDP. */
    struct endpoint local, remote;
    bool is_inet, is_listener;
};

void sockets_free(struct sockets *sockets)
{
    map_free_objects(&sockets->by_inode);
    map_free(&sockets->by_endpoints);
}

/* --- Unix sockets, through sock_diag. --- */

/* An abstract name begins with a NUL, which is written as @. */
static void take_name(struct cursor name, struct socket_peer *found)
{
    size_t size = MIN(name.left, sizeof found->address - 1);
    memcpy(found->address, name.at, size);
    found->address[size] = '\0';
    if (size && !found->address[0])
        found->address[0] = '@';
}

/* Gives the socket's own name, and its peer's inode. */
static bool ask_about_unix(int diag, uint64_t inode, struct socket_peer *found)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_UNIX,
         .udiag_ino = (uint32_t)inode,
         .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
         .udiag_cookie = {UINT32_MAX, UINT32_MAX}},
    };
    uint8_t bytes[512];
    if (send(diag, &request, sizeof request, 0) < 0)
        return false;
    ssize_t size = recv(diag, bytes, sizeof bytes, MSG_DONTWAIT);
    struct cursor reply = cursor_over(bytes, (size_t)MAX(size, 0));
    struct cursor header = cursor_take(&reply, NLMSG_HDRLEN);
    cursor_u32(&header);
    if (cursor_u16(&header) != SOCK_DIAG_BY_FAMILY)
        return false;
    struct cursor message = cursor_take(&reply, sizeof(struct unix_diag_msg));
    cursor_take(&message, offsetof(struct unix_diag_msg, udiag_state));
    found->is_listener = cursor_u8(&message) == TCP_LISTEN;
    while (reply.left >= NLA_HDRLEN) {
        size_t length = cursor_u16(&reply);
        unsigned type = cursor_u16(&reply);
        struct cursor value = cursor_take(&reply, length - NLA_HDRLEN);
        cursor_take(&reply, MIN(reply.left, -length % NLA_ALIGNTO));
        if (type == UNIX_DIAG_NAME && value.left)
            take_name(value, found);
        else if (type == UNIX_DIAG_PEER)
            found->inode = cursor_u32(&value);
    }
    return true;
}

static bool is_display(const char *address)
{
    return strstr(address, "/.X11-unix/X") || strncmp(path_base(address), "wayland-", 8) == 0;
}

/* A socket in another network namespace is not found, and so has no peer and no name. */
static void find_unix(uint64_t inode, struct socket_peer *peer)
{
    *peer = (struct socket_peer){.waited_on = WAITED_ON_SOCKET};
    struct socket_peer far = {0};
    int diag = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (ask_about_unix(diag, inode, peer) && peer->inode &&
        ask_about_unix(diag, peer->inode, &far) && far.address[0]) {
        memcpy(peer->address, far.address, sizeof peer->address);
        if (is_display(far.address))
            peer->waited_on = WAITED_ON_DISPLAY;
    }
    if (peer->inode && peer->address[0])
        peer->side = far.address[0] ? SIDE_CLIENT : SIDE_SERVER;
    file_close(&diag);
}

/* --- TCP and UDP, through /proc, which shows the thread's own network namespace. --- */

/* The address is one or four words as they lie in memory, in hex. A colon and the port follow. */
static bool parse_endpoint(const char *text, struct endpoint *endpoint)
{
    size_t digits = text ? strcspn(text, ":") : 0;
    if ((digits != 8 && digits != 32) || !text[digits])
        return false;
    uint32_t words[4] = {0, 0, htonl(0xffff)};
    for (size_t i = 0; i < digits / 8; i++) {
        char word[9] = {0};
        memcpy(word, text + 8 * i, 8);
        words[4 - digits / 8 + i] = (uint32_t)strtoul(word, NULL, 16);
    }
    memcpy(&endpoint->address, words, sizeof words);
    endpoint->port = (uint32_t)strtoul(text + digits + 1, NULL, 16);
    return true;
}

static uint64_t key_of(const struct endpoint *local, const struct endpoint *remote)
{
    uint64_t key = map_pair(local->port, remote->port);
    for (size_t i = 0; i < 4; i++)
        key = (key ^ map_pair(local->address.s6_addr32[i], remote->address.s6_addr32[i])) *
              0x9e3779b97f4a7c15u;
    return key;
}

static uint64_t listener_key(uint32_t port)
{
    return key_of(&(struct endpoint){.port = port}, &(struct endpoint){0});
}

static void add_row(struct sockets *sockets, uint64_t inode, const struct known_socket *row)
{
    *(struct known_socket *)map_object(&sockets->by_inode, inode, sizeof *row) = *row;
    map_set_number(&sockets->by_endpoints, key_of(&row->local, &row->remote), inode);
    if (!row->remote.port)
        map_set_number(&sockets->by_endpoints, listener_key(row->local.port), inode);
}

static void load_table(struct sockets *sockets, pid_t tid, const char *table)
{
    enum { LOCAL = 1, REMOTE, STATE, INODE = 9 };
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/net/%s", tid, table);
    FILE *file = fopen(line, "re");
    if (!file)
        return;
    for (size_t rows = 0; rows < MAX_TABLE_ROWS && fgets(line, sizeof line, file); rows++) {
        char *fields[INODE + 1], *rest;
        for (size_t i = 0; i <= INODE; i++)
            fields[i] = strtok_r(i ? NULL : line, " ", &rest);
        struct known_socket row = {.is_inet = true};
        uint64_t inode = strtoull(fields[INODE] ?: "", NULL, 10);
        if (!inode || !parse_endpoint(fields[LOCAL], &row.local) ||
            !parse_endpoint(fields[REMOTE], &row.remote))
            continue;
        row.is_listener = strtoul(fields[STATE], NULL, 16) == TCP_LISTEN;
        add_row(sockets, inode, &row);
    }
    fclose(file);
}

/* --- TCP in our own network namespace, through sock_diag. Unlike /proc, it can leave out closed
 * connections, of which a busy server has tens of thousands. --- */

static bool shares_network(pid_t tid)
{
    char path[48];
    struct stat ours, theirs;
    snprintf(path, sizeof path, "/proc/%d/ns/net", tid);
    return stat("/proc/self/ns/net", &ours) == 0 && stat(path, &theirs) == 0 &&
           ours.st_ino == theirs.st_ino;
}

static struct endpoint endpoint_of(int family, const __be32 words[4], __be16 port)
{
    struct endpoint endpoint = {.address.s6_addr32 = {0, 0, htonl(0xffff), words[0]}, ntohs(port)};
    if (family == AF_INET6)
        memcpy(&endpoint.address, words, sizeof endpoint.address);
    return endpoint;
}

/* False at the message that ends the list. */
static bool take_tcp_row(struct sockets *sockets, struct cursor *reply)
{
    struct cursor header = cursor_take(reply, NLMSG_HDRLEN);
    struct cursor body = cursor_take(reply, NLMSG_ALIGN(cursor_u32(&header)) - NLMSG_HDRLEN);
    struct inet_diag_msg found;
    if (cursor_u16(&header) != SOCK_DIAG_BY_FAMILY || body.left < sizeof found)
        return false;
    memcpy(&found, body.at, sizeof found);
    struct known_socket row = {
        .local = endpoint_of(found.idiag_family, found.id.idiag_src, found.id.idiag_sport),
        .remote = endpoint_of(found.idiag_family, found.id.idiag_dst, found.id.idiag_dport),
        .is_inet = true,
        .is_listener = found.idiag_state == TCP_LISTEN};
    if (found.idiag_inode)
        add_row(sockets, found.idiag_inode, &row);
    return true;
}

/* False if it gave no rows, as when the kernel lacks the module. */
static bool load_tcp(struct sockets *sockets, uint8_t family)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        {family, IPPROTO_TCP, .idiag_states = ((2u << TCP_CLOSING) - 1) & ~(1u << TCP_TIME_WAIT)},
    };
    int diag = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    bool is_going = send(diag, &request, sizeof request, 0) > 0;
    size_t rows = 0;
    while (is_going && rows < MAX_TABLE_ROWS) {
        uint8_t bytes[32768];
        ssize_t size = recv(diag, bytes, sizeof bytes, MSG_DONTWAIT);
        is_going = size > 0;
        struct cursor reply = cursor_over(bytes, (size_t)MAX(size, 0));
        for (; reply.left && (is_going = take_tcp_row(sockets, &reply)); rows++)
            continue;
    }
    file_close(&diag);
    return rows;
}

static void load_sockets(struct sockets *sockets, pid_t tid, bool is_tcp, uint8_t family)
{
    static const char *const tables[2][2] = {{"udp", "udp6"}, {"tcp", "tcp6"}};
    if (!is_tcp || !shares_network(tid) || !load_tcp(sockets, family))
        load_table(sockets, tid, tables[is_tcp][family == AF_INET6]);
}

static bool is_on_this_machine(const struct known_socket *known)
{
    const struct in6_addr *remote = &known->remote.address;
    return known->remote.port && (IN6_IS_ADDR_LOOPBACK(remote) ||
                                  (IN6_IS_ADDR_V4MAPPED(remote) && remote->s6_addr[12] == 127) ||
                                  IN6_ARE_ADDR_EQUAL(remote, &known->local.address));
}

static void describe_inet(const struct sockets *sockets, const struct known_socket *known,
                          struct socket_peer *peer)
{
    const struct endpoint *shown = known->remote.port ? &known->remote : &known->local;
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(&shown->address);
    char host[INET6_ADDRSTRLEN];
    inet_ntop(is_v4 ? AF_INET : AF_INET6, shown->address.s6_addr + (is_v4 ? 12 : 0), host,
              sizeof host);
    *peer = (struct socket_peer){.waited_on = WAITED_ON_NETWORK, .is_listener = known->is_listener};
    snprintf(peer->address, sizeof peer->address, is_v4 ? "%s:%u" : "[%s]:%u", host, shown->port);
    if (known->remote.port)
        peer->side = map_number(&sockets->by_endpoints, listener_key(known->local.port))
                         ? SIDE_SERVER
                         : SIDE_CLIENT;
    if (is_on_this_machine(known)) {
        peer->waited_on = WAITED_ON_SOCKET;
        peer->inode = map_number(&sockets->by_endpoints, key_of(&known->remote, &known->local));
    }
}

static bool recall(const struct sockets *sockets, uint64_t inode, struct socket_peer *peer)
{
    const struct known_socket *known = map_pointer(&sockets->by_inode, inode);
    if (known && known->is_inet)
        describe_inet(sockets, known, peer);
    else
        *peer = known ? known->peer : (struct socket_peer){0};
    return known;
}

bool sockets_find(struct sockets *sockets, pid_t tid, int fd, uint64_t inode, bool may_search,
                  struct socket_peer *peer)
{
    /* The far end has no inode until it has been accepted, so that is worth another search. */
    bool is_known = recall(sockets, inode, peer);
    if (is_known && (peer->waited_on != WAITED_ON_SOCKET || peer->inode || !may_search))
        return true;
    char path[48], protocol[32] = {0};
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    bool is_tcp = strncmp(protocol, "TCP", 3) == 0;
    if (is_tcp || strncmp(protocol, "UDP", 3) == 0) {
        if (!may_search)
            return false;
        /* An IPv6 socket can be the far end of an IPv4 one. */
        load_sockets(sockets, tid, is_tcp, AF_INET);
        if (!recall(sockets, inode, peer) || (peer->waited_on == WAITED_ON_SOCKET && !peer->inode))
            load_sockets(sockets, tid, is_tcp, AF_INET6);
    }
    struct known_socket *known = map_object(&sockets->by_inode, inode, sizeof *known);
    if (strncmp(protocol, "UNIX", 4) == 0)
        find_unix(inode, &known->peer);
    else if (is_tcp && !known->is_inet)
        known->peer.side = SIDE_EITHER;
    return recall(sockets, inode, peer);
}
