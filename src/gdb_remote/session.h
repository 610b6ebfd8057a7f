/* Runs one session of `gdb-remote`: starts or connects to lldb-server, waits for LLDB, and proxies
 * between them until either leaves. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct session_options {
    const char *listen;
    const char *connect;  /* A server that is running; or NULL to start one, with the rest. */
    const char *server;   /* Its program, or NULL to look on the PATH. */
    char *const *command; /* Ends with NULL, and may be empty. */
    uint64_t pid;         /* To attach to, or 0. */
};

int session_run(const struct session_options *options, struct error *err);
