/* Passes packets between a debugger and its server, and answers those about tracing itself. */
#pragma once

#include "gdb_remote/tracing.h"

/* Until either side hangs up. The sockets stay the caller's. */
int proxy_run(int client, int server, struct tracing *tracing, struct error *err);
