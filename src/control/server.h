/* The recorder's end of the control socket. Nothing here ever waits for a client. */
#pragma once

#include <stdint.h>

#include "control/folder.h"
#include "control/protocol.h"

struct control_request {
    enum control_verb verb;
    uint64_t stamp_ns;
    const char *text;
    int client; /* The handler passes it to control_answer(), now or later. */
    int fd;     /* What came with a dump, for the handler to close; or -1. */
};

struct control_server {
    int fd; /* Readable when there is something to serve; -1 when closed. */
    int listener, folder;
    char *name;
    VEC(struct connection) connections; /* Oldest first. */
};

/* With `may_adapt`, a name that is taken or invalid is changed instead of refused. */
int control_server_open(struct control_server *server, const char *name, bool may_adapt,
                        struct error *err);

/* Calls `handle` for each request that has arrived whole. */
void control_server_serve(struct control_server *server,
                          void (*handle)(void *context, const struct control_request *request),
                          void *context);

/* Closes the connection. For any thread. */
void control_answer(int client, bool succeeded, const char *text);

void control_server_close(struct control_server *server);
