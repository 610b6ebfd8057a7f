/* The plan for decoding a capture in parallel. It cuts the traces at their sync points (PSB
 * packets) into periods, each of which can be decoded alone. The capture must outlast the plan. */
#pragma once

#include <intel-pt.h>

#include "base/map.h"
#include "source/intel_pt/capture.h"

/* From this moment a core runs that thread, or with tid 0, none that is of interest. */
struct timeslice {
    uint64_t time_ns;
    pid_t pid, tid;
};

/* The thread or the core that a series of traces came from. */
struct trace_origin {
    VEC(struct timeslice) timeslices; /* A core's. */
    size_t last_period;               /* An index, plus one. */
};

enum period_end {
    PERIOD_GOES_ON, /* The origin's next period follows at once. */
    PERIOD_ENDS_IN_LOSS,
    PERIOD_IS_LAST,
};

struct period {
    const uint8_t *bytes;
    size_t size;
    const struct trace_origin *origin;
    uint32_t trace;
    bool is_first; /* Of its origin. */
    enum period_end ending;
    uint64_t start_ns;   /* 0 if it has no timestamp. */
    uint64_t reached_ns; /* The latest start of the origin's earlier periods. */

    /* Of the origin's next period. The address is 0 if tracing is off there. */
    uint64_t next_ns, next_address;
};

struct plan {
    const struct pt_capture *capture;
    struct pt_config config; /* For libipt, with no bytes. */
    bool is_cpu_known;
    struct map origins;         /* By tid, or by core. */
    VEC(struct period) periods; /* Those of one origin are in order. */
    uint64_t size;              /* Of them all. */
};

void plan_make(struct plan *plan, const struct pt_capture *capture);
void plan_free(struct plan *plan);

/* On the recording's clock. 0 if the capture has no way to tell. */
uint64_t plan_time(const struct plan *plan, uint64_t tsc);

/* Opens a decoder at the period's start, for the caller to free. Returns NULL if that cannot be
 * read. `status` is libipt's, and `address` is 0 if tracing is off. */
struct pt_query_decoder *plan_open(const struct plan *plan, const struct period *period,
                                   int *status, uint64_t *address);
