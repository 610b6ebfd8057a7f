/* The one decoder of OA records.
 *
 * A report's time depends on a clock correlation that comes after it, so the records are read
 * twice. oa_survey() collects the correlations and counts the reports. oa_walk_next() then gives
 * each interval between two reports. Neither takes memory that grows with the number of reports. */
#pragma once

#include "event/clock_map.h"
#include "source/i915/context.h"

enum oa_step {
    OA_STEP_END,
    OA_STEP_INTERVAL,    /* From the report `from` to the report `to`. */
    OA_STEP_REPORT_LOST, /* The counters ran on, so the next interval is only longer. */
    OA_STEP_BUFFER_LOST, /* The kernel restarted the unit, and no interval spans that. */
};

/* Set `device` and `reader`, and leave the rest zero. */
struct oa_walk {
    const struct oa_device *device;
    struct oa_reader reader;

    /* Of the interval. Ticks are unwrapped; their low 32 bits are the report's. */
    uint64_t from_ticks, to_ticks;
    uint32_t context;
    bool follows; /* It begins where the last one ended. */

    struct oa_report reports[2];
    unsigned newer;
    struct oa_context running;
    uint32_t next_context; /* From the newer report on. */
    bool has_report, has_interval;
    uint64_t near_ticks;
    struct tick_pair pair; /* The latest. */
    struct oa_survey *survey;
};

enum oa_step oa_walk_next(struct oa_walk *walk);

/* Adds the interval's differences to `sum`. */
void oa_walk_accumulate(const struct oa_walk *walk, struct oa_deltas *sum);

/* Why the GPU wrote the interval's first report. */
const char *oa_walk_reason(const struct oa_walk *walk);

struct oa_survey {
    struct clock_map clock; /* With no correlation, the first report is at 1 ns. */
    uint64_t reports, bad_reports, reports_lost, buffers_lost, correlations;
    uint64_t context_runs; /* Of consecutive intervals that have the same context. */
    uint64_t first_ticks, last_ticks;
    uint64_t first_register, last_register; /* As the correlations have them. */
    unsigned thinnings;                     /* How often `clock` has dropped every second pair. */
    struct oa_context running;              /* After the last report. */
};

/* Reads to the end. It may correct the device's frequency. The caller frees the clock. */
void oa_survey(struct oa_survey *survey, struct oa_device *device, struct oa_reader *reader);
