#include "i915_tools/fifo.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/say.h"
#include "base/units.h"
#include "base/unix_socket.h"
#include "event/clock.h"

#define HEADER_SIZE 8
#define MAX_MESSAGE_SIZE (HEADER_SIZE + PATH_MAX)

/* How long the rest of a message may take to come. */
#define MESSAGE_TIMEOUT_NS (500 * MILLISECOND)
#define CLIENT_TIMEOUT_NS (10 * SECOND)

int fifo_parse(const void *bytes, size_t size, struct fifo_command *command)
{
    struct cursor cursor = cursor_over(bytes, size);
    uint32_t verb = cursor_u32(&cursor), total = cursor_u32(&cursor);
    if (cursor.failed)
        return 0;
    command->verb = verb;
    if (verb == FIFO_QUIT)
        return total == HEADER_SIZE ? HEADER_SIZE : -1;
    if (verb != FIFO_DUMP || total < HEADER_SIZE + 2 || total > MAX_MESSAGE_SIZE)
        return -1;
    struct cursor rest = cursor_take(&cursor, total - HEADER_SIZE);
    if (rest.failed)
        return 0;
    const char *path = cursor_string(&rest);
    if (rest.failed || rest.left || *path != '/')
        return -1;
    snprintf(command->path, sizeof command->path, "%s", path);
    return (int)total;
}

/* An abstract socket has no permissions, so each end must ask who the other is. */
static int open_socket(const struct stat *fifo, struct unix_address *address)
{
    char name[40];
    int size =
        snprintf(name, sizeof name, "%jx-%jx", (uintmax_t)fifo->st_dev, (uintmax_t)fifo->st_ino);
    *address = unix_abstract_address("rearview-i915-", name, (size_t)size);
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static int status_of(const char *path, int flags, struct stat *status)
{
    int fd = open(path, O_PATH | O_CLOEXEC | flags), result = fd < 0 ? -1 : fstat(fd, status);
    file_close(&fd);
    return result;
}

static int remove_if_stale(const char *path, struct error *err)
{
    struct stat status;
    if (status_of(path, O_NOFOLLOW, &status) < 0)
        return 0;
    if (!S_ISFIFO(status.st_mode))
        return error_set(err, "%s is there already, and is not a FIFO; choose another path with -f",
                         path);
    if (status.st_uid != geteuid())
        return error_set(err, "the FIFO %s is another user's; choose another path with -f", path);
    int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        if (errno == ENXIO)
            unlink(path);
        return 0;
    }
    close(fd);
    return error_set(err, "another recorder is reading %s; stop it, or choose another path with -f",
                     path);
}

int fifo_server_open(struct fifo_server *server, const char *path, struct error *err)
{
    *server = FIFO_SERVER_CLOSED;
    if (remove_if_stale(path, err) < 0)
        return -1;
    if (mkfifo(path, S_IRUSR | S_IWUSR) < 0)
        return error_set(err, "cannot make the FIFO %s: %m; choose another path with -f", path);
    /* Being a writer too, we never see the FIFO's end. */
    server->fd = open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (server->fd < 0 || fstat(server->fd, &server->status) < 0)
        return error_set(err, "cannot open the FIFO %s: %m; choose another path with -f", path);
    if (!S_ISFIFO(server->status.st_mode) || server->status.st_uid != geteuid() ||
        server->status.st_mode & (S_IRWXG | S_IRWXO))
        return error_set(err, "the FIFO %s is not private; choose another folder with -f", path);
    server->path = path;
    struct unix_address address;
    server->listener = open_socket(&server->status, &address);
    if (bind(server->listener, &address.any, address.size) < 0 ||
        listen(server->listener, SOMAXCONN) < 0) {
        say("warning: rearview i915 control will not hear whether a dump worked: %m");
        file_close(&server->listener);
    }
    return 0;
}

void fifo_server_close(struct fifo_server *server)
{
    struct stat status;
    if (server->path && status_of(server->path, O_NOFOLLOW, &status) == 0 &&
        status.st_dev == server->status.st_dev && status.st_ino == server->status.st_ino)
        unlink(server->path);
    file_close(&server->fd);
    file_close(&server->listener);
    file_close(&server->client);
    vec_free(&server->pending);
    *server = FIFO_SERVER_CLOSED;
}

/* Nothing separates messages, so after a bad one each byte is tried as a start. */
static bool next_from_fifo(struct fifo_server *server, struct fifo_command *command)
{
    struct buffer *pending = &server->pending;
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    vec_reserve(pending, 2 * MAX_MESSAGE_SIZE);
    ssize_t got =
        read(server->fd, pending->items + pending->count, 2 * MAX_MESSAGE_SIZE - pending->count);
    if (got > 0) {
        pending->count += (size_t)got;
        server->pending_since_ns = now_ns;
    }
    size_t start = 0;
    int size = 0;
    for (; start < pending->count; start++) {
        size = fifo_parse(pending->items + start, pending->count - start, command);
        if (size > 0 || (size == 0 && now_ns - server->pending_since_ns < MESSAGE_TIMEOUT_NS))
            break;
    }
    if (start && !server->is_skipping)
        say("warning: ignoring a malformed message on %s", server->path);
    vec_remove(pending, 0, start + (size_t)MAX(size, 0));
    server->is_skipping = (server->is_skipping || start) && size <= 0 && pending->count;
    return size > 0;
}

static bool next_from_socket(struct fifo_server *server, struct fifo_command *command)
{
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (server->client < 0) {
        server->client = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        server->client_since_ns = now_ns;
    }
    int client = server->client;
    if (client < 0)
        return false;
    uint8_t message[MAX_MESSAGE_SIZE + 1];
    bool is_allowed = unix_peer_is_root_or(client, geteuid());
    ssize_t size = is_allowed ? recv(client, message, sizeof message, 0) : 0;
    if (size < 0 && errno == EAGAIN && now_ns - server->client_since_ns < CLIENT_TIMEOUT_NS)
        return false;
    server->client = -1;
    if (size > 0 && fifo_parse(message, (size_t)size, command) == size) {
        command->client = client;
        return true;
    }
    fifo_answer(client, is_allowed ? "the message is malformed" : "the recorder is another user's");
    return false;
}

bool fifo_server_next(struct fifo_server *server, struct fifo_command *command)
{
    command->client = -1;
    return server->fd >= 0 &&
           (next_from_fifo(server, command) || next_from_socket(server, command));
}

bool fifo_server_is_waiting(const struct fifo_server *server)
{
    return server->pending.count || server->client >= 0;
}

void fifo_answer(int client, const char *failure)
{
    if (client < 0)
        return;
    char *answer = must_format("%c%s", failure ? '-' : '+', failure ?: "");
    send(client, answer, strlen(answer), MSG_NOSIGNAL);
    close(client);
    free(answer);
}

/* Returns 0 if no recorder of ours listens. */
static int send_over_socket(const struct stat *fifo, const struct buffer *message,
                            struct error *err)
{
    struct unix_address address;
    int fd = open_socket(fifo, &address), result = 0;
    if (fd < 0)
        return 0;
    if (connect(fd, &address.any, address.size) == 0 && unix_peer_is_root_or(fd, fifo->st_uid)) {
        char answer[sizeof err->text] = "";
        fcntl(fd, F_SETFL, 0);
        send(fd, message->items, message->count, MSG_NOSIGNAL);
        TEMP_FAILURE_RETRY(recv(fd, answer, sizeof answer - 1, 0));
        result = *answer == '+'
                     ? 1
                     : error_set(err, "%s", *answer ? answer + 1 : "the recorder ended unasked");
    }
    close(fd);
    return result;
}

static int open_to_write(const char *fifo, struct stat *status, struct error *err)
{
    if (status_of(fifo, 0, status) == 0 && !S_ISFIFO(status->st_mode))
        return error_set(err, "%s is not a FIFO; give -f the path that the recorder was given",
                         fifo);
    int fd = open(fifo, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    if (errno == ENOENT || errno == ENXIO)
        return error_set(err, "no recorder is reading %s; start one with -s or -f", fifo);
    return error_set(err, "cannot open %s: %m; run this as the recorder's user", fifo);
}

int fifo_send(const char *fifo, enum fifo_verb verb, const char *path, struct error *err)
{
    size_t path_size = path ? strlen(path) + 1 : 0;
    if (path_size > PATH_MAX)
        return error_set(err, "the path of a dump can have %d bytes at most", PATH_MAX - 1);
    struct stat status = {0};
    int fd = open_to_write(fifo, &status, err);
    if (fd < 0)
        return -1;
    struct buffer message = {0};
    buffer_u32(&message, verb);
    buffer_u32(&message, (uint32_t)(HEADER_SIZE + path_size));
    buffer_bytes(&message, path, path_size);
    int result = send_over_socket(&status, &message, err);
    if (result == 0 && file_write_all(fd, message.items, message.count) < 0)
        result = error_set(err, "cannot write to %s: %m; its recorder may be stopped", fifo);
    vec_free(&message);
    close(fd);
    return result;
}
