/* The address that LLDB connects to, or that lldb-server listens on. Whoever connects can run any
 * code as this user, so it must be loopback or a Unix socket, and other users are refused. */
#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include "base/error.h"

struct endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
        struct sockaddr_un local;
    };
    socklen_t size;
};

/* PORT, HOST:PORT, or a path with a slash. */
int endpoint_parse(const char *text, struct endpoint *endpoint, struct error *err);

struct endpoint_text {
    char text[160];
};

/* As LLDB's `process connect` takes it. */
struct endpoint_text endpoint_url(const struct endpoint *endpoint);

/* Each returns a socket, or -1. Listening on port 0 fills in the port that the kernel chose. */
int endpoint_listen(struct endpoint *endpoint, struct error *err);
int endpoint_connect(const struct endpoint *endpoint, struct error *err);

/* Returns the connection; or -1 if the peer has gone, or is another user. */
int endpoint_accept(const struct endpoint *endpoint, int listener);

/* Closes the listener, and removes its file. */
void endpoint_close(const struct endpoint *endpoint, int listener);
