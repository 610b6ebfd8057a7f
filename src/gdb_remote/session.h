/* One debugging session, from starting lldb-server to the client's leaving. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct session_options {
    const char *listen;
    const char *connect;  /* A server that is running; or NULL to start one, with the rest. */
    const char *server;   /* Its program, or NULL to look on the PATH. */
    char *const *command; /* Ends with NULL, and may be empty. */
    pid_t pid;            /* To attach to, or 0. */
};

int session_run(const struct session_options *options, struct error *err);
