#include "gdb_remote/endpoint.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/say.h"
#include "base/units.h"
#include "base/unix_socket.h"
#include "control/folder.h"

static int parse_path(const char *path, struct endpoint *endpoint, struct error *err)
{
    *endpoint = (struct endpoint){.local.sun_family = AF_UNIX, .size = sizeof endpoint->local};
    if (strlen(path) >= sizeof endpoint->local.sun_path)
        return error_usage(err, "a socket's path can have at most %zu bytes, and '%s' has more",
                           sizeof endpoint->local.sun_path - 1, path);
    memcpy(endpoint->local.sun_path, path, strlen(path));
    return 0;
}

int endpoint_parse(const char *text, struct endpoint *endpoint, struct error *err)
{
    if (strchr(text, '/'))
        return parse_path(text, endpoint, err);
    const char *colon = strrchr(text, ':');
    uint64_t port;
    if (parse_count(colon ? colon + 1 : text, &port, err) < 0 || port > UINT16_MAX)
        return error_usage(
            err, "'%s' is not an address; give PORT, localhost:PORT, or a path such as ./socket",
            text);
    char host[64];
    snprintf(host, sizeof host, "%.*s", colon ? (int)(colon - text) : 0, text);
    if (strcmp(host, "[::1]") == 0) {
        *endpoint = (struct endpoint){.ipv6 = {.sin6_family = AF_INET6,
                                               .sin6_port = htons((uint16_t)port),
                                               .sin6_addr = IN6ADDR_LOOPBACK_INIT},
                                      .size = sizeof endpoint->ipv6};
        return 0;
    }
    *endpoint =
        (struct endpoint){.ipv4 = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)},
                          .size = sizeof endpoint->ipv4};
    struct in_addr *address = &endpoint->ipv4.sin_addr;
    if (inet_pton(AF_INET, *host && strcmp(host, "localhost") != 0 ? host : "127.0.0.1", address) &&
        ntohl(address->s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
        return 0;
    return error_usage(err,
                       "'%s' is not a loopback address, and the protocol has no authentication; "
                       "use localhost, and ssh -L from another machine",
                       text);
}

struct endpoint_text endpoint_url(const struct endpoint *endpoint)
{
    struct endpoint_text url;
    char host[INET_ADDRSTRLEN];
    if (endpoint->any.sa_family == AF_UNIX)
        snprintf(url.text, sizeof url.text, "unix-connect://%s", endpoint->local.sun_path);
    else if (endpoint->any.sa_family == AF_INET6)
        snprintf(url.text, sizeof url.text, "connect://[::1]:%u", ntohs(endpoint->ipv6.sin6_port));
    else
        snprintf(url.text, sizeof url.text, "connect://%s:%u",
                 inet_ntop(AF_INET, &endpoint->ipv4.sin_addr, host, sizeof host),
                 ntohs(endpoint->ipv4.sin_port));
    return url;
}

static const char *address_in(const struct endpoint_text *url)
{
    return strstr(url->text, "://") + strlen("://");
}

int endpoint_listen(struct endpoint *endpoint, struct error *err)
{
    bool is_local = endpoint->any.sa_family == AF_UNIX;
    int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    mode_t mask = umask(S_IXUSR | S_IRWXG | S_IRWXO);
    bool is_bound = fd >= 0 && bind(fd, &endpoint->any, endpoint->size) == 0;
    umask(mask);
    if (is_bound && is_local && control_owner() != geteuid() &&
        lchown(endpoint->local.sun_path, control_owner(), (gid_t)-1) < 0)
        say("only root can connect, since the socket could not be given to you: %m");
    if (is_bound && listen(fd, 4) == 0 &&
        (is_local || getsockname(fd, &endpoint->any, &endpoint->size) == 0))
        return fd;
    int cause = errno;
    struct endpoint_text url = endpoint_url(endpoint);
    error_fill(err, false, "cannot listen on %s: %s%s", address_in(&url), strerror(cause),
               cause != EADDRINUSE ? ""
               : is_local          ? "; remove that file if nothing uses it"
                                   : "; choose another port, or 0 for any");
    file_close(&fd);
    return -1;
}

/* Every packet is small, and waits for its answer. */
static int without_delay(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

int endpoint_connect(const struct endpoint *endpoint, struct error *err)
{
    struct endpoint_text url = endpoint_url(endpoint);
    int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, &endpoint->any, endpoint->size) == 0)
        return without_delay(fd);
    error_fill(err, false, "cannot connect to %s: %m; start lldb-server gdbserver there first",
               address_in(&url));
    file_close(&fd);
    return -1;
}

/* The end of the address as /proc/net/tcp shows it. An IPv6 socket's view of an IPv4 one ends the
 * same way. */
static struct endpoint_text proc_net_suffix(const struct endpoint *endpoint)
{
    struct endpoint_text form;
    bool is_ipv6 = endpoint->any.sa_family == AF_INET6;
    snprintf(form.text, sizeof form.text, "%08X:%04X",
             is_ipv6 ? endpoint->ipv6.sin6_addr.s6_addr32[3] : endpoint->ipv4.sin_addr.s_addr,
             ntohs(is_ipv6 ? endpoint->ipv6.sin6_port : endpoint->ipv4.sin_port));
    return form;
}

/* The owner of the socket that leads from `peer` to `own`; -1 if the table has none. */
static long find_owner(const char *table, const struct endpoint *peer, const struct endpoint *own)
{
    enum { LOCAL = 1, REMOTE = 2, UID = 7, INODE = 9, COLUMNS };
    struct endpoint_text from = proc_net_suffix(peer), to = proc_net_suffix(own);
    FILE *file = fopen(table, "re");
    long owner = -1;
    for (char line[512]; file && owner < 0 && fgets(line, sizeof line, file);) {
        char *words[COLUMNS], *rest = line;
        size_t count = 0;
        while (count < COLUMNS && (words[count] = strtok_r(NULL, " ", &rest)))
            count++;
        /* One that has been closed has no inode, and is listed as root's. */
        if (count == COLUMNS && path_has_suffix(words[LOCAL], from.text) &&
            path_has_suffix(words[REMOTE], to.text) && strcmp(words[INODE], "0") != 0)
            owner = strtol(words[UID], NULL, 10);
    }
    if (file)
        fclose(file);
    return owner;
}

static bool is_trusted(const struct endpoint *own, const struct endpoint *peer, int fd)
{
    if (own->any.sa_family == AF_UNIX)
        return control_trusts(unix_peer(fd).uid);
    long owner = own->any.sa_family == AF_INET ? find_owner("/proc/net/tcp", peer, own) : -1;
    if (owner < 0)
        owner = find_owner("/proc/net/tcp6", peer, own);
    return owner >= 0 && control_trusts((uid_t)owner);
}

int endpoint_accept(const struct endpoint *endpoint, int listener)
{
    struct endpoint peer = {.size = sizeof peer.local};
    int fd = accept4(listener, &peer.any, &peer.size, SOCK_CLOEXEC);
    if (fd < 0)
        return -1;
    if (is_trusted(endpoint, &peer, fd))
        return without_delay(fd);
    say("turned away a connection that is not this user's or root's");
    close(fd);
    return -1;
}

void endpoint_close(const struct endpoint *endpoint, int listener)
{
    close(listener);
    if (endpoint->any.sa_family == AF_UNIX)
        unlink(endpoint->local.sun_path);
}
