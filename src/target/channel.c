#include "target/channel.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "base/unix_socket.h"

/* Further connections wait in the kernel's backlog. */
#define MAX_CONNECTIONS 512
#define TIMEOUT_NS (10 * SECOND)

/* One that has yet to send its message. */
struct connection {
    int fd;
    uint64_t since_ns;
};

struct subscription {
    size_t body_size;
    channel_handler *handle;
    void *context;
};

struct channel {
    struct channel_address address;
    struct subscription subscriptions[CHANNEL_KIND_END];
    int listener, epoll;
    bool has_backlog; /* The last accept stopped before the kernel's queue was empty. */
    VEC(struct connection) connections;
};

static void fill_with_random_letters(char *text, size_t size)
{
    while (getrandom(text, size, 0) < 0 && errno == EINTR)
        continue;
    for (size_t i = 0; i < size; i++)
        text[i] = (char)('a' + (uint8_t)text[i] % 26);
}

struct channel *channel_new(unsigned ring_clock)
{
    struct channel *channel = must_calloc(1, sizeof *channel);
    channel->listener = channel->epoll = -1;
    fill_with_random_letters(channel->address.socket, sizeof channel->address.socket);
    fill_with_random_letters(channel->address.secret, sizeof channel->address.secret);
    channel->address.clock = (char)('0' + ring_clock);
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    channel_serve(channel, 0);
    file_close(&channel->listener);
    file_close(&channel->epoll);
    vec_each (connection, &channel->connections)
        close(connection->fd);
    vec_free(&channel->connections);
    free(channel);
}

const struct channel_address *channel_address(const struct channel *channel)
{
    return &channel->address;
}

void channel_export(const struct channel *channel, struct launch_environment *environment,
                    bool is_in_scope)
{
    struct channel_address address = channel->address;
    if (!is_in_scope)
        address.secret[0] = '\0';
    launch_environment_set(environment, CHANNEL_VARIABLE, (const char *)&address);
}

/* It is edge-triggered, so that a backlog that cannot be accepted yet does not spin the recorder.
 */
static int wake_for(const struct channel *channel, int fd)
{
    return epoll_ctl(channel->epoll, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN | EPOLLET});
}

static int start_listening(struct channel *channel)
{
    struct unix_address address = unix_abstract_address(
        CHANNEL_SOCKET_PREFIX, channel->address.socket, sizeof channel->address.socket);
    int *fd = &channel->listener;
    if ((channel->epoll = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
        (*fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) >= 0 &&
        bind(*fd, &address.any, address.size) == 0 && listen(*fd, SOMAXCONN) == 0 &&
        wake_for(channel, *fd) == 0)
        return 0;
    file_close(fd);
    file_close(&channel->epoll);
    return -1;
}

int channel_subscribe(struct channel *channel, enum channel_kind kind, size_t body_size,
                      channel_handler *handle, void *context)
{
    if (channel->listener < 0 && start_listening(channel) < 0)
        return -1;
    channel->subscriptions[kind] = (struct subscription){body_size, handle, context};
    return 0;
}

int channel_fd(const struct channel *channel)
{
    return channel->subscriptions[CHANNEL_PLAN_REQUEST].handle ? channel->epoll : -1;
}

/* NULL if the message is to be dropped. */
static const struct subscription *
find_subscription(const struct channel *channel, const struct channel_header *header, size_t size)
{
    if (header->kind >= CHANNEL_KIND_END)
        return NULL;
    const struct subscription *found = &channel->subscriptions[header->kind];
    size_t expected = channel_header_size(header->kind) + found->body_size;
    bool has_secret = memcmp(header->secret, channel->address.secret, sizeof header->secret) == 0;
    bool is_allowed = has_secret || !channel_kind_is_private(header->kind);
    return found->handle && size == expected && is_allowed ? found : NULL;
}

/* Delivers or drops the connection's message, and is then done with it. False if there is none. */
static bool receive(const struct channel *channel, int connection)
{
    struct {
        struct channel_header header;
        uint64_t body[CHANNEL_MAX_BODY / sizeof(uint64_t) + 1]; /* More shows as a wrong size. */
    } bytes;
    bytes.header.kind = CHANNEL_SEGMENT;
    struct channel_message message = {.body = bytes.body, .fd = -1, .connection = connection};
    ssize_t size = unix_receive(connection, &bytes, sizeof bytes, &message.fd);
    if (size < 0 && errno == EAGAIN)
        return false;
    const struct subscription *subscription =
        size < (ssize_t)sizeof bytes.header.secret
            ? NULL
            : find_subscription(channel, &bytes.header, (size_t)size);
    epoll_ctl(channel->epoll, EPOLL_CTL_DEL, connection, NULL);
    if (subscription && (message.pid = unix_peer(connection).pid) > 0)
        subscription->handle(subscription->context, &message);
    file_close(&message.fd);
    file_close(&message.connection);
    return true;
}

static void accept_connections(struct channel *channel, uint64_t now_ns)
{
    channel->has_backlog = true;
    while (channel->connections.count < MAX_CONNECTIONS) {
        int fd = accept4(channel->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            channel->has_backlog = errno != EAGAIN;
            return;
        }
        wake_for(channel, fd);
        vec_push(&channel->connections, (struct connection){fd, now_ns});
    }
}

void channel_serve(struct channel *channel, uint64_t now_ns)
{
    /* An accept() that finds nobody costs several times as much as this. */
    struct epoll_event events[MAX_CONNECTIONS + 1];
    if (epoll_wait(channel->epoll, events, COUNT_OF(events), 0) > 0 || channel->has_backlog)
        accept_connections(channel, now_ns);
    size_t kept = 0;
    vec_each (connection, &channel->connections) {
        if (receive(channel, connection->fd))
            continue;
        if (minus(now_ns, connection->since_ns) > TIMEOUT_NS)
            close(connection->fd);
        else
            channel->connections.items[kept++] = *connection;
    }
    channel->connections.count = kept;
}
