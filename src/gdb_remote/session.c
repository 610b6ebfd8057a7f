#include "gdb_remote/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/say.h"
#include "gdb_remote/endpoint.h"
#include "gdb_remote/proxy.h"

/* Distributions put the version in the name. */
#define NEWEST_VERSION 40
#define OLDEST_VERSION 13

#define SERVER_FD 3

struct server {
    int fd;
    pid_t pid; /* 0 if it is not ours. */
};

/* Gives an errno. */
static int spawn(const struct session_options *options, const char *program, int socket, pid_t *pid)
{
    char attach[32];
    snprintf(attach, sizeof attach, "--attach=%d", (pid_t)options->pid);
    VEC(const char *) words = {0};
    vec_push(&words, program);
    vec_push(&words, "gdbserver");
    vec_push(&words, "fd://3"); /* Versions disagree on what may follow --fd. */
    if (options->pid || *options->command)
        vec_push(&words, options->pid ? attach : "--");
    for (char *const *word = options->command; *word; word++)
        vec_push(&words, *word);
    vec_push(&words, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, SERVER_FD);
    int failure = posix_spawnp(pid, program, &actions, NULL, (char *const *)words.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    vec_free(&words);
    return failure;
}

static int start_server(const struct session_options *options, struct server *server,
                        struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, "cannot make a socket for lldb-server: %m");
    server->fd = ends[0];
    int failure = spawn(options, options->server ?: "lldb-server", ends[1], &server->pid);
    for (int version = NEWEST_VERSION;
         failure == ENOENT && !options->server && version >= OLDEST_VERSION; version--) {
        char name[32];
        snprintf(name, sizeof name, "lldb-server-%d", version);
        failure = spawn(options, name, ends[1], &server->pid);
    }
    close(ends[1]);
    if (!failure)
        return 0;
    server->pid = 0;
    return error_set(err, "cannot run %s: %s; install lldb, or give its server's path to --server",
                     options->server ?: "lldb-server", strerror(failure));
}

static int find_server(const struct session_options *options, struct server *server,
                       struct error *err)
{
    struct endpoint endpoint;
    if (!options->connect)
        return start_server(options, server, err);
    if (endpoint_parse(options->connect, &endpoint, err) < 0)
        return -1;
    server->fd = endpoint_connect(&endpoint, err);
    return server->fd < 0 ? -1 : 0;
}

/* Leaves `client` -1 if a signal came first. Signals are blocked only here, for the socket's file
 * to be removed; later they end this process, and lldb-server follows when its socket closes. */
static int await_client(const struct endpoint *endpoint, int listener, int server, int *client,
                        struct error *err)
{
    sigset_t ending, before;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGHUP);
    sigprocmask(SIG_BLOCK, &ending, &before);
    struct pollfd polled[] = {{.fd = signalfd(-1, &ending, SFD_CLOEXEC), .events = POLLIN},
                              {.fd = server, .events = POLLRDHUP},
                              {.fd = listener, .events = POLLIN}};
    say("waiting for LLDB: process connect %s", endpoint_url(endpoint).text);
    while (*client < 0 && !polled[0].revents && !polled[1].revents)
        if (poll(polled, COUNT_OF(polled), -1) > 0 && polled[2].revents)
            *client = endpoint_accept(endpoint, listener);
    endpoint_close(endpoint, listener);
    close(polled[0].fd);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return polled[1].revents ? error_set(err, "lldb-server ended before LLDB connected") : 0;
}

static int serve(const struct endpoint *endpoint, int listener, int server, struct error *err)
{
    /* Each traced thread takes descriptors. */
    file_raise_limit();
    struct tracing tracing;
    tracing_open(&tracing);
    if (!tracing.is_supported)
        say("%s, so debugging works but tracing does not", tracing.why_unsupported.text);
    int client = -1, result = await_client(endpoint, listener, server, &client, err);
    if (result == 0 && client >= 0)
        result = proxy_run(client, server, &tracing, err);
    file_close(&client);
    tracing_close(&tracing);
    return result;
}

int session_run(const struct session_options *options, struct error *err)
{
    struct endpoint endpoint;
    struct server server = {.fd = -1};
    int listener =
        endpoint_parse(options->listen, &endpoint, err) < 0 ? -1 : endpoint_listen(&endpoint, err);
    if (listener < 0)
        return -1;
    signal(SIGCHLD, SIG_DFL);
    int result = find_server(options, &server, err), status = 0;
    if (result == 0)
        result = serve(&endpoint, listener, server.fd, err);
    else
        endpoint_close(&endpoint, listener);
    file_close(&server.fd);
    if (server.pid && waitpid(server.pid, &status, 0) > 0 && status && result == 0)
        return error_set(err, "lldb-server failed (%s %d)",
                         WIFSIGNALED(status) ? "signal" : "status",
                         WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    return result;
}
