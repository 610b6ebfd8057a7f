/* Reads the JSON of LLDB's trace requests, under both generations of its key names. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/procfs.h"

#define TRACE_TYPE "intel-pt"

struct optional_number {
    bool is_given;
    uint64_t value;
};

/* One struct serves all four requests. A key that is absent or null leaves its field zero. */
struct trace_request {
    bool has_old_names; /* Its sender expects those in the replies too. */

    bool has_tids; /* Without them, it is about the whole process. */
    struct pid_list tids;

    struct optional_number buffer_size, size_limit, psb_period;
    bool wants_tsc, is_per_core, is_unfiltered;

    char *kind;
    struct optional_number tid, cpu, offset, size;
};

/* `json` is unescaped. The request must be freed even if this fails. */
int trace_request_parse(struct cursor json, struct trace_request *request, struct error *err);
void trace_request_free(struct trace_request *request);
