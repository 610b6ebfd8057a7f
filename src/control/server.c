#include "control/server.h"

#include <ctype.h>
#include <errno.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/unix_socket.h"

/* A client that has not finished its request by the time this many more have come is dropped. */
#define MAX_CONNECTIONS 64
#define LOCK_ATTEMPTS 100

struct connection {
    int socket, passed_fd;
    size_t size;
    char request[CONTROL_MAX_REQUEST];
};

/* Returns 0, or -1 with errno set: EADDRINUSE if a live recorder has the name. */
static int bind_name(struct control_server *server, const char *name)
{
    struct sockaddr_un address = control_address(server->folder, name);
    int other = control_connect(server->folder, name, SOCK_NONBLOCK);
    if (other >= 0)
        close(other);
    else if (errno == ECONNREFUSED)
        unlink(address.sun_path); /* Its recorder is dead. */
    if (bind(server->listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(server->listener, SOMAXCONN) < 0)
        return -1;
    server->name = must_strdup(name);
    return 0;
}

static int bind_free_name(struct control_server *server, const char *wanted)
{
    char *name = must_format("%.32s", *wanted ? wanted : "recorder");
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-.", *at))
            *at = '_';
    int result = bind_name(server, name);
    for (unsigned number = 2; result < 0 && errno == EADDRINUSE; number++) {
        char *numbered = must_format("%s-%u", name, number);
        result = bind_name(server, numbered);
        free(numbered);
    }
    free(name);
    return result;
}

static int listen_in(struct control_server *server, const struct control_folder *folder,
                     const char *name, bool may_adapt, struct error *err)
{
    mkdir(folder->path, 0700);
    server->folder = control_folder_open(folder);
    if (server->folder < 0)
        return error_set(err, "cannot use %s for the control socket: %s", folder->path,
                         errno == EPERM
                             ? "it is not private to its user; remove it, or set XDG_RUNTIME_DIR"
                             : strerror(errno));
    /* Between its bind and its listen, a live recorder looks dead to another that is starting. */
    for (int attempt = 0; attempt < LOCK_ATTEMPTS && flock(server->folder, LOCK_EX | LOCK_NB) < 0;
         attempt++)
        usleep(1000);
    int result = (may_adapt ? bind_free_name : bind_name)(server, name);
    if (result < 0 && errno == EADDRINUSE)
        error_fill(err, false, "a recorder named '%s' is running already; choose another --name",
                   name);
    else if (result < 0)
        error_fill(err, false, "cannot make the control socket in %s: %m", folder->path);
    flock(server->folder, LOCK_UN);
    return result;
}

int control_server_open(struct control_server *server, const char *name, bool may_adapt,
                        struct error *err)
{
    *server = (struct control_server){
        .fd = epoll_create1(EPOLL_CLOEXEC),
        .folder = -1,
        .listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    struct folder_list folders = control_folders();
    /* Root works in a user's folder only with that user's rights. */
    setfsuid(control_owner());
    mode_t mask = umask(077);
    int result = listen_in(server, folders.items, name, may_adapt, err);
    umask(mask);
    setfsuid(geteuid());
    control_folders_free(&folders);
    if (result < 0)
        control_server_close(server);
    else
        epoll_ctl(server->fd, EPOLL_CTL_ADD, server->listener,
                  &(struct epoll_event){.events = EPOLLIN});
    return result;
}

void control_answer(int client, bool succeeded, const char *text)
{
    char *answer = must_format("%c%.*s", succeeded ? '+' : '-', CONTROL_MAX_ANSWER - 1, text);
    send(client, answer, strlen(answer), MSG_DONTWAIT | MSG_NOSIGNAL);
    close(client);
    free(answer);
}

/* With a refusal, it also answers; without one, the socket has been handed on. */
static void remove_connection(struct control_server *server, size_t index, const char *refusal)
{
    struct connection *connection = &server->connections.items[index];
    file_close(&connection->passed_fd);
    if (refusal)
        control_answer(connection->socket, false, refusal);
    vec_remove(&server->connections, index, 1);
}

static void accept_clients(struct control_server *server)
{
    for (int taken = 0, client;
         taken < MAX_CONNECTIONS / 2 &&
         (client = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;
         taken++) {
        if (!control_trusts(unix_peer(client).uid)) {
            control_answer(client, false, "this recorder belongs to another user");
            continue;
        }
        if (server->connections.count == MAX_CONNECTIONS)
            remove_connection(server, 0, "the request was too slow in coming");
        vec_push(&server->connections, (struct connection){.socket = client, .passed_fd = -1});
        epoll_ctl(server->fd, EPOLL_CTL_ADD, client, &(struct epoll_event){.events = EPOLLIN});
    }
}

/* Returns false once the request can no longer grow. */
static bool receive(struct connection *connection)
{
    ssize_t size =
        unix_receive(connection->socket, connection->request + connection->size,
                     sizeof connection->request - connection->size, &connection->passed_fd);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    connection->size += (size_t)size;
    return connection->size < sizeof connection->request &&
           !memchr(connection->request, 0, connection->size);
}

static bool parse(const struct connection *connection, struct control_request *request)
{
    const char *text = connection->request;
    if (!memchr(text, 0, connection->size))
        return false;
    for (enum control_verb verb = 0; verb < CONTROL_VERB_COUNT; verb++) {
        size_t size = strlen(control_verb_name(verb));
        if (strncmp(text, control_verb_name(verb), size) != 0 || text[size] != ' ' ||
            !isdigit((unsigned char)text[size + 1]))
            continue;
        char *rest;
        uint64_t stamp_ns = strtoull(text + size + 1, &rest, 10);
        *request =
            (struct control_request){verb, stamp_ns, rest + (*rest == ' '), connection->socket, -1};
        return *rest == ' ';
    }
    return false;
}

void control_server_serve(struct control_server *server,
                          void (*handle)(void *context, const struct control_request *request),
                          void *context)
{
    accept_clients(server);
    for (size_t i = 0; i < server->connections.count;) {
        struct connection *connection = &server->connections.items[i];
        if (receive(connection)) {
            i++;
            continue;
        }
        epoll_ctl(server->fd, EPOLL_CTL_DEL, connection->socket, NULL);
        struct control_request request;
        bool is_valid = parse(connection, &request);
        if (is_valid && request.verb == CONTROL_DUMP) {
            request.fd = connection->passed_fd;
            connection->passed_fd = -1;
        }
        if (is_valid)
            handle(context, &request);
        remove_connection(server, i, is_valid ? NULL : "the request is malformed");
    }
}

void control_server_close(struct control_server *server)
{
    if (server->fd < 0)
        return;
    if (server->name)
        unlink(control_address(server->folder, server->name).sun_path);
    while (server->connections.count)
        remove_connection(server, 0, "the recording is over");
    vec_free(&server->connections);
    file_close(&server->folder);
    close(server->listener);
    close(server->fd);
    free(server->name);
    *server = (struct control_server){.fd = -1};
}
