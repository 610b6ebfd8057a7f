/* What the recording lacks, and what would get it. Advice is empty, or continues a sentence. */
#pragma once

#include "analysis/rows.h"

struct unsampled_time {
    const char *cause, *advice;
    uint64_t ns;
};

struct losses {
    struct loss_totals events; /* What the recorder counted as lost. */

    VEC(struct unsampled_time) unsampled; /* Running time with no samples: a row for each cause. */
    uint64_t unsampled_ns, running_ns;

    struct amount sampled; /* This and the next are of all events. */
    uint64_t complete_samples;

    uint64_t main_samples, cut_samples; /* Of the main event: those that lost their root. */
    bool are_cuts_common;
    const char *cut_advice;

    char *const *warnings; /* What could not be read. */
    size_t warning_count;
};
