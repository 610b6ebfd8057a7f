#include "viewer/server.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/vec.h"
#include "viewer/peer.h"

/* Browsers open connections that they leave idle, so several are watched at once. */
#define MAX_CLIENTS 16
#define SEND_TIMEOUT_S 60

struct request {
    char text[8192];
    size_t size;
};

static const struct {
    const char *suffix, *headers;
    const char *origin; /* The one other site that may fetch it, or NULL. */
    uint16_t port;      /* The UI's content policy lets it fetch from no other. 0 is any. */
} kinds[] = {
    [SERVED_PAGE] = {".html", "Content-Type: text/html; charset=utf-8\r\n"
                              "Content-Security-Policy: frame-ancestors 'none'\r\n"},
    [SERVED_TRACE] = {".pftrace",
                      "Content-Type: application/octet-stream\r\n"
                      "Access-Control-Allow-Origin: " UI_ORIGIN "\r\n"
                      "Access-Control-Allow-Private-Network: true\r\n",
                      UI_ORIGIN "\r\n", 9001},
};

int server_open(struct server *server, enum served served, const char *name, struct error *err)
{
    uint64_t token[2];
    *server = (struct server){served, .listener = -1, .port = kinds[served].port};
    if (getrandom(token, sizeof token, 0) != sizeof token)
        return error_set(err, "cannot make a private link: getrandom failed: %m");
    server->path = must_format("/%016" PRIx64 "%016" PRIx64 "/%.64s%s", token[0], token[1], name,
                               kinds[served].suffix);
    for (char *at = server->path + 34; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(".-", *at))
            *at = '_';

    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(kinds[served].port),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    server->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(server->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(server->listener, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(server->listener, MAX_CLIENTS) == 0 &&
        getsockname(server->listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ==
            0) {
        server->port = ntohs(address.sin_port);
        return 0;
    }
    if (errno == EADDRINUSE && served == SERVED_TRACE)
        return error_set(
            err,
            "port %u is busy, and the Perfetto UI fetches from no other; end what uses it "
            "(another rearview view, or trace_processor), or export a .pftrace file and open that "
            "at " UI_ORIGIN,
            server->port);
    return error_set(err, "cannot listen on 127.0.0.1:%u: %m", server->port);
}

void server_close(struct server *server)
{
    if (server->listener >= 0)
        close(server->listener);
    free(server->path);
}

static bool asks_for(const struct server *server, const struct request *request, const char *method)
{
    char *start = must_format("%s %s HTTP/", method, server->path);
    bool asks = strncmp(request->text, start, strlen(start)) == 0;
    free(start);
    return asks;
}

static bool is_from_elsewhere(const struct server *server, const struct request *request)
{
    static const char header[] = "\r\nOrigin:";
    const char *origin = strcasestr(request->text, header);
    if (!origin)
        return false;
    origin += strlen(header);
    const char *allowed = kinds[server->served].origin;
    return !allowed || strncmp(origin + strspn(origin, " \t"), allowed, strlen(allowed)) != 0;
}

static bool send_head(const struct server *server, int client, const char *status, off_t size)
{
    bool is_allowed = status[0] == '2';
    return dprintf(client,
                   "HTTP/1.1 %s\r\nContent-Length: %jd\r\nCache-Control: no-cache\r\nConnection: "
                   "close\r\n%s\r\n",
                   status, (intmax_t)size, is_allowed ? kinds[server->served].headers : "") > 0;
}

/* Returns whether the file was sent. */
static bool answer(const struct server *server, const struct request *request, int client,
                   int file_fd)
{
    bool is_get = asks_for(server, request, "GET");
    if (!is_get && !asks_for(server, request, "OPTIONS"))
        send_head(server, client, "404 Not Found", 0);
    else if (is_from_elsewhere(server, request) ||
             (server->is_link_exposed && peer_is_another_user(client)))
        send_head(server, client, "403 Forbidden", 0);
    else if (!is_get)
        send_head(server, client, "200 OK", 0);
    else
        return send_head(server, client, "200 OK", lseek(file_fd, 0, SEEK_END)) &&
               lseek(file_fd, 0, SEEK_SET) == 0 && file_copy(file_fd, client) == 0;
    return false;
}

static void hang_up(struct pollfd *client)
{
    if (client->fd >= 0)
        close(client->fd);
    *client = (struct pollfd){.fd = -1, .events = POLLIN};
}

static bool serve(const struct server *server, struct pollfd *client, struct request *request,
                  int file_fd)
{
    ssize_t size =
        read(client->fd, request->text + request->size, sizeof request->text - 1 - request->size);
    request->size += (size_t)MAX(size, 0);
    request->text[request->size] = '\0';
    bool is_whole = strstr(request->text, "\r\n\r\n");
    bool sent = is_whole && answer(server, request, client->fd, file_fd);
    if (is_whole || size <= 0)
        hang_up(client);
    return sent && server->served == SERVED_TRACE;
}

int server_run(const struct server *server, int file_fd, struct error *err)
{
    struct request *requests = must_calloc(MAX_CLIENTS, sizeof *requests);
    struct pollfd polled[MAX_CLIENTS + 1];
    for (size_t i = 0; i <= MAX_CLIENTS; i++)
        polled[i] =
            (struct pollfd){.fd = i == MAX_CLIENTS ? server->listener : -1, .events = POLLIN};
    bool sent = false;
    for (size_t oldest = 0; !sent && TEMP_FAILURE_RETRY(poll(polled, COUNT_OF(polled), -1)) > 0;) {
        for (size_t i = 0; i < MAX_CLIENTS && !sent; i++)
            sent = polled[i].revents && serve(server, &polled[i], &requests[i], file_fd);
        int client = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
        if (client >= 0) {
            setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = SEND_TIMEOUT_S},
                       sizeof(struct timeval));
            hang_up(&polled[oldest]);
            polled[oldest].fd = client;
            requests[oldest].size = 0;
            oldest = (oldest + 1) % MAX_CLIENTS;
        }
    }
    int result = sent ? 0 : error_set(err, "cannot wait for the browser: %m");
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        hang_up(&polled[i]);
    free(requests);
    return result;
}
