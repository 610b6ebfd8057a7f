/* This machine's Intel PT, as sysfs describes it, and the configurations that its kernel accepts.
 */
#pragma once

#include "source/intel_pt/capture.h"
#include "source/intel_pt/options.h"

struct pt_pmu {
    uint32_t type;
    bool has_psb_cyc, has_mtc;
    uint32_t psb_periods, mtc_periods, cycle_thresholds; /* A bit for each valid value. */
    struct pt_hardware hardware;                         /* With no config. */
};

/* False if there is none. */
bool pt_pmu_find(struct pt_pmu *pmu);

/* Why there is none: a literal. */
const char *pt_pmu_absence(void);

/* For an error: the values that are valid, as in "0, 1, 2". */
struct pt_value_list {
    char text[80];
};

struct pt_value_list pt_pmu_psb_periods(const struct pt_pmu *pmu);
struct pt_value_list pt_pmu_timings(const struct pt_pmu *pmu);

bool pt_pmu_has_psb_period(const struct pt_pmu *pmu, uint64_t period);
bool pt_pmu_has_timing(const struct pt_pmu *pmu, enum pt_timing timing);

static inline uint64_t pt_psb_period_bytes(uint64_t period)
{
    return UINT64_C(2048) << period;
}

/* perf_event_attr.config for a valid choice. What that leaves open is fitted to the buffer. */
uint64_t pt_pmu_config(const struct pt_pmu *pmu, struct pt_packet_choice choice,
                       uint64_t buffer_bytes);
