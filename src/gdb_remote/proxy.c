#include "gdb_remote/proxy.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/units.h"
#include "gdb_remote/packets.h"
#include "gdb_remote/replies.h"

/* lldb-server offers to take 128 KiB. Its own replies are memory, files and lists of threads. */
#define MAX_CLIENT_PACKET MIB
#define MAX_SERVER_PACKET (256 * MIB)

struct side {
    int fd;
    struct gdb_reader *reader;
    bool has_ended;
};

struct proxy {
    struct side client, server;
    struct tracing *tracing;

    bool has_acks, asks_for_no_acks;
    struct buffer unacknowledged; /* Our own last reply, while the client may ask for it again. */

    bool is_running, has_interrupted;

    /* Each trace request waits while the server is asked which process it debugs. */
    struct buffer request;
    bool has_request;
};

static void send_bytes(struct side *side, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !side->has_ended;) {
        ssize_t sent = send(side->fd, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        side->has_ended = sent < 0 && errno != EINTR;
        done += (size_t)MAX(sent, 0);
    }
}

static void send_byte(struct side *side, char byte)
{
    send_bytes(side, &byte, 1);
}

static void send_packet(struct side *side, const void *payload, size_t size)
{
    struct buffer packet = {0};
    gdb_put_packet(&packet, payload, size);
    send_bytes(side, packet.items, packet.count);
    vec_free(&packet);
}

/* Frees the payload. */
static void reply(struct proxy *proxy, struct buffer *payload)
{
    struct buffer *packet = &proxy->unacknowledged;
    packet->count = 0;
    gdb_put_packet(packet, payload->items, payload->count);
    vec_free(payload);
    send_bytes(&proxy->client, packet->items, packet->count);
    if (!proxy->has_acks)
        vec_free(packet);
}

static void refuse(struct proxy *proxy, const char *text)
{
    struct buffer payload = {0};
    gdb_put_error(&payload, text);
    reply(proxy, &payload);
}

static bool starts_with(struct cursor payload, const char *prefix)
{
    return gdb_take_prefix(&payload, prefix);
}

static bool starts_with_one_of(struct cursor payload, const char *letters)
{
    return payload.left && *payload.at && strchr(letters, *payload.at);
}

/* With its semicolon. */
static struct cursor take_pair(struct cursor *pairs)
{
    const uint8_t *end = memchr(pairs->at, ';', pairs->left);
    return cursor_take(pairs, end ? (size_t)(end - pairs->at) + 1 : pairs->left);
}

/* The value that follows `key`, which ends with its colon, in a list of key:value; pairs. */
static struct cursor find_value(struct cursor pairs, const char *key)
{
    while (pairs.left) {
        struct cursor pair = take_pair(&pairs);
        if (gdb_take_prefix(&pair, key))
            return pair;
    }
    return (struct cursor){0};
}

static pid_t read_pid(struct cursor digits)
{
    char text[17] = "";
    for (size_t i = 0; i + 1 < sizeof text && digits.left; i++)
        text[i] = (char)cursor_u8(&digits);
    return (pid_t)(strtoull(text, NULL, 16) & INT32_MAX);
}

/* Zero unless it is a process here that is being debugged: a server behind a tunnel or in a
 * container has ids that mean other processes, or none. */
static pid_t local_pid(struct cursor info)
{
    pid_t pid = read_pid(find_value(info, "pid:"));
    return pid && procfs_status_number(pid, "TracerPid") > 0 ? pid : 0;
}

static void answer_request(struct proxy *proxy, struct cursor process_info)
{
    struct buffer payload = {0};
    proxy->has_request = false;
    if (proxy->has_acks)
        send_byte(&proxy->server, GDB_ACK);
    tracing_set_process(proxy->tracing, local_pid(process_info));
    tracing_update(proxy->tracing);
    replies_answer(proxy->tracing, cursor_over(proxy->request.items, proxy->request.count),
                   &payload);
    reply(proxy, &payload);
}

static void take_own_packet(struct proxy *proxy, const struct gdb_frame *frame)
{
    bool is_garbled = frame->kind == GDB_FRAME_PACKET && !frame->is_intact;
    if (proxy->has_acks)
        send_byte(&proxy->client, is_garbled ? GDB_NACK : GDB_ACK);
    if (proxy->has_acks && is_garbled)
        return;
    if (frame->kind == GDB_FRAME_OVERSIZED) {
        refuse(proxy, "The packet is too large: the limit is 1 MiB");
    } else if (starts_with(frame->payload, "QNonStop")) {
        refuse(proxy, "Non-stop mode is not supported");
    } else if (proxy->is_running) {
        refuse(proxy, "The process is running. Interrupt it first");
    } else {
        proxy->request.count = 0;
        buffer_bytes(&proxy->request, frame->payload.at, frame->payload.left);
        proxy->has_request = true;
        send_packet(&proxy->server, "qProcessInfo", strlen("qProcessInfo"));
    }
}

static void take_client_byte(struct proxy *proxy, char byte)
{
    struct buffer *ours = &proxy->unacknowledged;
    if (ours->count && byte == GDB_NACK)
        send_bytes(&proxy->client, ours->items, ours->count);
    else if (ours->count && byte == GDB_ACK)
        vec_free(ours);
    else if (byte == GDB_ACK || byte == GDB_NACK || byte == GDB_INTERRUPT)
        send_byte(&proxy->server, byte);
}

static void take_client_frame(struct proxy *proxy, const struct gdb_frame *frame)
{
    struct cursor payload = frame->payload;
    if (frame->kind == GDB_FRAME_BYTE) {
        take_client_byte(proxy, (char)*frame->whole.at);
        return;
    }
    vec_free(&proxy->unacknowledged);
    if (frame->kind == GDB_FRAME_OVERSIZED || replies_handles(payload) ||
        starts_with(payload, "QNonStop:1")) {
        take_own_packet(proxy, frame);
        return;
    }
    proxy->asks_for_no_acks = starts_with(payload, "QStartNoAckMode");
    if (starts_with(payload, "vCont;") || starts_with_one_of(payload, "cCsS")) {
        proxy->is_running = true;
        tracing_set_running(proxy->tracing, true);
    }
    /* A detach that names another process lets go of the child of a fork. */
    if (gdb_take_prefix(&payload, "D") &&
        (!gdb_take_prefix(&payload, ";") || read_pid(payload) == proxy->tracing->pid))
        tracing_set_process(proxy->tracing, 0);
    send_bytes(&proxy->server, frame->whole.at, frame->whole.left);
}

/* Whether it is the stop that an interrupt causes. */
static bool is_interruption(struct cursor stop)
{
    char start[4];
    snprintf(start, sizeof start, "T%02x", SIGSTOP);
    return gdb_take_prefix(&stop, start);
}

/* Rewrites that stop so that it reports the thread that could not be traced. Its thread and
 * registers stay as they are. */
static void send_error_stop(struct proxy *proxy, struct cursor stop)
{
    struct buffer payload = {0};
    gdb_put_text(&payload, "T00reason:processor trace;description:");
    gdb_put_hex(&payload, proxy->tracing->thread_error.text);
    gdb_put_text(&payload, ";");
    cursor_take(&stop, strlen("T00"));
    while (stop.left) {
        struct cursor pair = take_pair(&stop);
        if (!starts_with(pair, "reason:") && !starts_with(pair, "description:"))
            buffer_bytes(&payload, pair.at, pair.left);
    }
    send_packet(&proxy->client, payload.items, payload.count);
    vec_free(&payload);
    proxy->tracing->has_thread_error = false;
}

static void pass_on(struct proxy *proxy, const struct gdb_frame *frame, bool is_reply)
{
    struct cursor payload = frame->payload;
    bool is_stop = is_reply && proxy->is_running;
    if (is_reply && proxy->asks_for_no_acks && starts_with(payload, "OK"))
        proxy->has_acks = false;
    if (is_stop) {
        proxy->is_running = proxy->has_interrupted = false;
        tracing_set_running(proxy->tracing, false);
        if (starts_with_one_of(payload, "WX"))
            tracing_set_process(proxy->tracing, 0);
        else if (starts_with(find_value(payload, "reason:"), "exec;"))
            tracing_update(proxy->tracing);
    }
    /* A stop for another reason keeps that, and the error waits for the next resume. */
    if (is_stop && proxy->tracing->has_thread_error && is_interruption(payload))
        send_error_stop(proxy, payload);
    else
        send_bytes(&proxy->client, frame->whole.at, frame->whole.left);
}

static void take_server_frame(struct proxy *proxy, const struct gdb_frame *frame)
{
    struct cursor payload = frame->payload;
    bool is_packet = frame->kind == GDB_FRAME_PACKET && *frame->whole.at == '$';
    /* The program's output, in hexadecimal, can come at any time. */
    bool is_reply = is_packet && (!starts_with(payload, "O") || starts_with(payload, "OK"));
    if (frame->kind == GDB_FRAME_OVERSIZED) {
        struct buffer error = {0};
        gdb_put_error(&error, "The server's reply is too large: the limit is 256 MiB");
        send_packet(&proxy->client, error.items, error.count);
        vec_free(&error);
        return;
    }
    if (proxy->has_request && is_reply)
        answer_request(proxy, payload);
    else if (!proxy->has_request || is_packet)
        pass_on(proxy, frame, is_reply);
}

static void receive(struct side *side)
{
    char bytes[65536];
    ssize_t size = recv(side->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (size > 0)
        gdb_reader_add(side->reader, bytes, (size_t)size);
    else
        side->has_ended |= size == 0 || (errno != EINTR && errno != EAGAIN);
}

int proxy_run(int client, int server, struct tracing *tracing, struct error *err)
{
    struct proxy proxy = {.client = {.fd = client, .reader = gdb_reader_new(MAX_CLIENT_PACKET)},
                          .server = {.fd = server, .reader = gdb_reader_new(MAX_SERVER_PACKET)},
                          .tracing = tracing,
                          .has_acks = true};
    int result = 0;
    while (!proxy.client.has_ended && !proxy.server.has_ended && result == 0) {
        struct pollfd polled[] = {{.fd = tracing->fd, .events = POLLIN},
                                  {.fd = server, .events = POLLIN},
                                  {.fd = proxy.has_request ? -1 : client, .events = POLLIN}};
        if (poll(polled, COUNT_OF(polled), -1) < 0 && errno != EINTR)
            result = error_set(err, "poll failed: %m");
        if (polled[0].revents)
            tracing_update(tracing);
        if (polled[1].revents)
            receive(&proxy.server);
        if (polled[2].revents)
            receive(&proxy.client);
        struct gdb_frame frame;
        while (gdb_reader_next(proxy.server.reader, &frame))
            take_server_frame(&proxy, &frame);
        while (!proxy.has_request && gdb_reader_next(proxy.client.reader, &frame))
            take_client_frame(&proxy, &frame);
        if (tracing->has_thread_error && proxy.is_running && !proxy.has_interrupted) {
            send_byte(&proxy.server, GDB_INTERRUPT);
            proxy.has_interrupted = true;
        }
    }
    gdb_reader_free(proxy.client.reader);
    gdb_reader_free(proxy.server.reader);
    vec_free(&proxy.unacknowledged);
    vec_free(&proxy.request);
    return result;
}
