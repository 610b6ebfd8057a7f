/* Starts and stops the Intel PT traces of one debugged process, by the rules of LLDB's protocol.
 * Errors use lldb-server's phrases, which scripts and LLDB's own tests look for. */
#pragma once

#include "gdb_remote/requests.h"
#include "source/intel_pt/collector.h"
#include "source/intel_pt/task_ring.h"

struct tracing {
    int fd; /* Readable when tracing_update() is due. */
    bool is_supported;
    struct error why_unsupported; /* If it is not. */
    struct pt_collector collector;
    pid_t pid;

    bool traces_process; /* With a buffer for each thread. Per-core tracing does not set it. */
    bool uses_cgroup, has_old_names;
    struct task_ring watch;
    struct map known_threads; /* The threads that process tracing has dealt with, traced or not. */

    bool has_thread_error; /* A new thread could not be traced, and the user is yet to be told. */
    struct error thread_error;

    struct buffer cpu_info; /* Read once, since its size must not change. */
};

/* The struct must stay in place until it is closed. Without Intel PT, `is_supported` is false. */
void tracing_open(struct tracing *tracing);
void tracing_close(struct tracing *tracing);

/* Says which process the requests are about, or with 0 that it is gone. A change ends all traces.
 */
void tracing_set_process(struct tracing *tracing, pid_t pid);

/* The cores are traced only while the process runs. */
void tracing_set_running(struct tracing *tracing, bool is_running);

/* Traces new threads, and drops the traces of those that have ended. */
void tracing_update(struct tracing *tracing);

/* A start that fails leaves everything as it was. */
int tracing_start(struct tracing *tracing, const struct trace_request *request, struct error *err);
int tracing_stop(struct tracing *tracing, const struct trace_request *request, struct error *err);
