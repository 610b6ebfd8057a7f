/* Follows a period of a trace through the code. libipt's query decoder reads the packets, keeps the
 * time, works around the CPU's errata, and answers which way each branch went. */
#pragma once

#include "input/intel_pt/blocks.h"
#include "input/intel_pt/branch_log.h"
#include "input/intel_pt/plan.h"

/* What the user should be told of. */
enum flow_finding {
    FLOW_SKIPPED_KERNEL = 1, /* The kernel was traced, and its code is not at hand. */
    FLOW_FOUND_THREAD = 2,
};

/* The result depends on nothing that was decoded before. Returns the findings. */
unsigned flow_decode(const struct plan *plan, const struct period *period,
                     struct block_cache *blocks, struct branch_log *log);
