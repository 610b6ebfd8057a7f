/* LLDB's rules for the traces of one debugged process. Errors use lldb-server's phrases, which
 * scripts and LLDB's own tests look for. */
#pragma once

#include "gdb_remote/requests.h"
#include "source/intel_pt/collector.h"
#include "source/intel_pt/watch.h"

struct tracing {
    int fd; /* Readable when tracing_catch_up() is due. */
    bool is_supported;
    struct error absence; /* If it is not. */
    struct pt_collector collector;
    pid_t pid;

    bool traces_process; /* By thread, or else the collector has cores. */
    bool uses_cgroup, has_old_names;
    struct pt_watch watch;
    struct map met; /* The threads that process tracing has dealt with, traced or not. */

    bool has_refusal; /* A new thread could not be traced, and the user is yet to be told. */
    struct error refusal;

    struct buffer cpu_info; /* Read once, since its size must not change. */
};

/* It must not move. */
void tracing_open(struct tracing *tracing);
void tracing_close(struct tracing *tracing);

/* Says which process the requests are about, or with 0 that it is gone. A change ends all traces.
 */
void tracing_set_process(struct tracing *tracing, pid_t pid);

/* The cores are traced only while the process runs. */
void tracing_set_running(struct tracing *tracing, bool is_running);

/* Traces new threads, and drops the traces of those that have ended. */
void tracing_catch_up(struct tracing *tracing);

/* A start that fails leaves everything as it was. */
int tracing_start(struct tracing *tracing, const struct trace_request *request, struct error *err);
int tracing_stop(struct tracing *tracing, const struct trace_request *request, struct error *err);
