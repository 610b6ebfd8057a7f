/* Decodes all of a capture into each thread's branches, on every core that this process may use.
 * The result is the same however many those are. */
#pragma once

#include "event/raw.h"
#include "input/intel_pt/branch_log.h"
#include "input/intel_pt/code_map.h"

struct decoded {
    struct code_map *code;
    struct branch_store store;
    struct branch_run_list runs; /* By thread, then in order, with their times on one clock. */
    VEC(double) paces; /* By trace: the nanoseconds for an instruction, if it is untimed. */
};

/* The capture must outlast the result, apart from the bytes of its traces. */
void decode_capture(struct decoded *decoded, struct pt_capture *capture,
                    const struct raw_host *host);
void decoded_free(struct decoded *decoded);
