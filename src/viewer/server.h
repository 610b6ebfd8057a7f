/* Serves one file on loopback: our own page, or a trace for the Perfetto UI to fetch. */
#pragma once

#include "base/error.h"

#define UI_ORIGIN "https://ui.perfetto.dev"

enum served { SERVED_PAGE, SERVED_TRACE };

struct server {
    enum served served;
    int listener;
    unsigned port;
    char *path; /* It cannot be guessed, since every user of the machine can reach loopback. */

    /* Set this once the link has been on a command line, where other users can read it. Their
     * connections are then refused. */
    bool is_link_exposed;
};

/* Starts to listen. `name` is what the browser will call the file. Close the server even on
 * failure. */
int server_open(struct server *server, enum served served, const char *name, struct error *err);

/* Answers requests. For a trace it returns once that has been sent whole. A page can be reloaded,
 * so for that it returns only on failure. */
int server_run(const struct server *server, int file_fd, struct error *err);

void server_close(struct server *server);
