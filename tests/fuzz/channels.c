/* What arrives over sockets and FIFOs, all of which are made here. Each part of an input is one
 * write. Commands are parsed, and never carried out. */
#include "targets.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/unix_socket.h"
#include "control/server.h"
#include "i915_tools/fifo.h"
#include "source/calls/layout.h"
#include "target/channel.h"

static const size_t body_sizes[CHANNEL_KIND_END] = {
    [CHANNEL_PLAN_REQUEST] = sizeof(struct plan_request), [CHANNEL_VULKAN_DEVICE] = 1};

static struct {
    struct buffer bytes;
    bool has_secret, has_fd;
} sent;

static void check_message(void *context, struct channel_message *message)
{
    const size_t *size = context;
    enum channel_kind kind = (enum channel_kind)(size - body_sizes);
    require(sent.has_secret || kind == CHANNEL_VULKAN_DEVICE);
    require(message->pid == getpid() && (message->fd >= 0) == sent.has_fd);
    require(sent.bytes.count == (kind == CHANNEL_SEGMENT ? 32 : 40 + *size));
    require(kind == CHANNEL_SEGMENT || sent.bytes.items[32] == kind);
    require(memcmp(message->body, sent.bytes.items + sent.bytes.count - *size, *size) == 0);
}

/* Each part is a connection. Its first byte says whether to put the true secret over the start of
 * the rest, and whether to send a descriptor with it. */
void fuzz_channel(struct cursor input)
{
    struct channel *channel = channel_new(0);
    const struct channel_address *address = channel_address(channel);
    struct unix_address to =
        unix_abstract_address(CHANNEL_SOCKET_PREFIX, address->socket, sizeof address->socket);
    for (enum channel_kind kind = 0; kind < CHANNEL_KIND_END; kind++)
        require(channel_subscribe(channel, kind, body_sizes[kind], check_message,
                                  (void *)&body_sizes[kind]) == 0);
    while (input.left) {
        struct cursor part = take_part(&input);
        uint8_t choice = cursor_u8(&part);
        sent.has_secret = choice & 1 && part.left >= sizeof address->secret;
        sent.has_fd = choice & 2;
        sent.bytes.count = 0;
        buffer_bytes(&sent.bytes, part.at, part.left);
        if (sent.has_secret)
            memcpy(sent.bytes.items, address->secret, sizeof address->secret);
        int client = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
        require(connect(client, &to.any, to.size) == 0);
        unix_send(client, &(struct iovec){sent.bytes.items, sent.bytes.count}, 1,
                  sent.has_fd ? STDERR_FILENO : -1);
        shutdown(client, SHUT_WR);
        channel_serve(channel, 0);
        require(recv(client, &choice, 1, 0) == 0);
        close(client);
    }
    channel_free(channel);
}

static void answer(void *context, const struct control_request *request)
{
    (void)context;
    require(request->verb < CONTROL_VERB_COUNT && strlen(request->text) < CONTROL_MAX_REQUEST);
    control_answer(request->client, true, request->text);
}

void fuzz_control(struct cursor input)
{
    static struct control_server server;
    if (!server.name) {
        unsetenv("SUDO_UID");
        setenv("XDG_RUNTIME_DIR", scratch_path(""), 1);
        require(control_server_open(&server, "fuzz", false, &(struct error){0}) == 0);
    }
    int client = control_connect(server.folder, server.name, SOCK_NONBLOCK);
    require(client >= 0);
    while (input.left) {
        struct cursor part = take_part(&input);
        send(client, part.at, part.left, 0);
        control_server_serve(&server, answer, NULL);
    }
    shutdown(client, SHUT_WR);
    do
        control_server_serve(&server, answer, NULL);
    while (server.connections.count);
    char verdict;
    require(recv(client, &verdict, 1, 0) == 1 && (verdict == '+' || verdict == '-'));
    close(client);
}

static void check_command(const struct fifo_command *command)
{
    require(command->verb == FIFO_QUIT || (command->verb == FIFO_DUMP && *command->path == '/' &&
                                           memchr(command->path, 0, sizeof command->path)));
}

void fuzz_fifo(struct cursor input)
{
    static struct fifo_server server;
    if (!server.path)
        require(fifo_server_open(&server, must_strdup(scratch_path("fifo")), &(struct error){0}) ==
                0);
    struct fifo_command command;
    int size = fifo_parse(input.at, input.left, &command);
    require(size < 0 || (size_t)size <= input.left);
    if (size > 0)
        check_command(&command);
    while (input.left) {
        struct cursor part = take_part(&input);
        require(write(server.fd, part.at, MIN(part.left, PIPE_BUF)) >= 0);
        while (fifo_server_next(&server, &command))
            check_command(&command);
    }
    for (char rest[PIPE_BUF]; read(server.fd, rest, sizeof rest) > 0;) {
    }
    server.pending.count = 0;
    server.is_skipping = true; /* It has warned often enough. */
}

#ifdef HAVE_INTEL_PT
#include "gdb_remote/packets.h"
#include "gdb_remote/proxy.h"

static void parse_request(struct cursor packet)
{
    const uint8_t *colon = packet.left ? memchr(packet.at, ':', packet.left) : NULL;
    const uint8_t *end =
        colon ? memrchr(colon, '#', packet.left - (size_t)(colon - packet.at)) : NULL;
    if (!end)
        return;
    struct buffer json = {0};
    struct trace_request request;
    struct error err = {0};
    gdb_put_unescaped(&json, cursor_over(colon + 1, (size_t)(end - colon) - 1));
    require(trace_request_parse(cursor_over(json.items, json.count), &request, &err) == 0 ||
            *err.text);
    trace_request_free(&request);
    vec_free(&json);
}

/* The parts are the client's and the server's by turns. The server never names a process, so that
 * none is looked at, and requests are therefore given to their parser here. */
void fuzz_gdb_remote(struct cursor input)
{
    int pairs[2][2];
    for (int side = 0; side < 2; side++)
        require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pairs[side]) == 0);
    struct buffer from_server = {0};
    for (unsigned turn = 0; input.left && turn < 64; turn++) {
        struct cursor part = take_part(&input);
        if (turn % 2) {
            buffer_bytes(&from_server, part.at, part.left);
            if (memmem(from_server.items, from_server.count, "pid:", 4))
                break;
        } else {
            parse_request(part);
        }
        send(pairs[turn % 2][0], part.left ? (const char *)part.at : "+", part.left ?: 1, 0);
    }
    vec_free(&from_server);
    for (int side = 0; side < 2; side++)
        shutdown(pairs[side][0], SHUT_WR);
    struct tracing tracing = {.fd = -1, .has_thread_error = true};
    proxy_run(pairs[0][1], pairs[1][1], &tracing, &(struct error){0});
    for (int i = 0; i < 4; i++)
        close(pairs[i / 2][i % 2]);
}
#endif
