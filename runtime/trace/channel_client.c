#include "trace/channel_client.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/unix_socket.h"

bool channel_address_from_environment(struct channel_address *address)
{
    const char *text = secure_getenv(CHANNEL_VARIABLE) ?: "";
    size_t size = strnlen(text, sizeof *address);
    *address = (struct channel_address){0};
    memcpy(address, text, size);
    return size >= offsetof(struct channel_address, reserved);
}

int channel_send(const struct channel_address *address, enum channel_kind kind, const void *body,
                 size_t size, int fd)
{
    int connection =
        *address->socket ? socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;
    if (connection < 0)
        return -1;
    struct unix_address to =
        unix_abstract_address(CHANNEL_SOCKET_PREFIX, address->socket, sizeof address->socket);
    struct channel_header header = {.kind = kind};
    bool is_private = channel_kind_is_private(kind);
    if (is_private)
        memcpy(header.secret, address->secret, sizeof header.secret);
    struct iovec parts[] = {{&header, channel_header_size(kind)}, {(void *)body, size}};
    /* Anyone may take an abstract name once its owner has gone, so ask who is listening. */
    if (connect(connection, &to.any, to.size) == 0 &&
        (!is_private || unix_peer_is_root_or(connection, geteuid())) &&
        unix_send(connection, parts, 2, fd))
        return connection;
    close(connection);
    return -1;
}
