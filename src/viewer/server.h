/* Serves one trace on loopback for the Perfetto UI to fetch. */
#pragma once

#include "base/error.h"

#define UI_ORIGIN "https://ui.perfetto.dev"

/* The UI's content policy lets it fetch from no other port. */
#define VIEW_PORT 9001

struct server {
    int listener;
    char *path; /* It cannot be guessed, since every user of the machine can reach loopback. */
};

/* Starts to listen. `name` is what the UI will call the trace. Close the server even on failure. */
int server_open(struct server *server, const char *name, struct error *err);

/* Answers requests until the file has been sent whole. */
int server_run(const struct server *server, int trace_fd, struct error *err);

void server_close(struct server *server);
