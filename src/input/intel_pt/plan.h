/* Cuts a capture's traces at their sync points into periods, each of which can be decoded alone. */
#pragma once

#include <intel-pt.h>

#include "base/map.h"
#include "source/intel_pt/capture.h"

/* From this moment a core runs that thread, or with tid 0, none that is of interest. */
struct turn {
    uint64_t time_ns;
    pid_t pid, tid;
};

/* One thread's traces, or one core's. */
struct lane {
    VEC(struct turn) turns; /* A core's. */
    size_t last_period;     /* An index, plus one. */
};

enum period_end {
    PERIOD_GOES_ON, /* The lane's next period follows at once. */
    PERIOD_ENDS_IN_LOSS,
    PERIOD_IS_LAST,
};

struct period {
    const uint8_t *bytes;
    size_t size;
    const struct lane *lane;
    uint32_t trace;
    bool is_first; /* Of its lane. */
    enum period_end ending;
    uint64_t start_ns;   /* 0 if it has no timestamp. */
    uint64_t reached_ns; /* The latest start of the lane's earlier periods. */

    /* Of the lane's next period. The address is 0 if tracing is off there. */
    uint64_t next_ns, next_address;
};

struct plan {
    const struct pt_capture *capture;
    struct pt_config config; /* For libipt, with no bytes. */
    bool is_cpu_known;
    struct map lanes;           /* By tid, or by core. */
    VEC(struct period) periods; /* Those of one lane are in order. */
    uint64_t size;              /* Of them all. */
};

void plan_make(struct plan *plan, const struct pt_capture *capture);
void plan_free(struct plan *plan);

/* On the recording's clock. 0 if the capture has no way to tell. */
uint64_t plan_time(const struct plan *plan, uint64_t tsc);

/* Stands at the period's start; NULL if that cannot be read. `status` is libipt's, and `address` is
 * 0 if tracing is off. */
struct pt_query_decoder *plan_open(const struct plan *plan, const struct period *period,
                                   int *status, uint64_t *address);
