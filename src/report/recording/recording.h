/* What was recorded, and how it was sampled. The rest of a report's heading is in its subject. */
#pragma once

#include "analysis/rows.h"

struct recording {
    const char *title;
    char *target;      /* NULL if it is not known. */
    const char *event; /* The main one, or NULL. */
    bool is_sampled;   /* It is not just a trace, or a GPU's counters. */
    uint64_t samples;
    size_t event_count;

    /* If there is at most one event: its name, and how often it was sampled. An event that was
     * sampled every time has neither a rate nor a period. */
    const char *only_event;
    uint64_t sample_hz, period;
    bool has_period, is_period_timed;
};
