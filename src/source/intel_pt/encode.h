/* Hands captures to the recorder in the raw format that stored.h specifies. */
#pragma once

#include "base/map.h"
#include "source/intel_pt/capture.h"
#include "source/source.h"

/* What has been handed over so far. All zeros is a new one. */
struct pt_encoder_state {
    struct map binaries; /* The last capture's definitions, by module. */
    uint64_t next_key;
};

void pt_encoder_state_free(struct pt_encoder_state *encoder);

/* Replaces the capture that the history has. Only the files whose code the traces ran are stored,
 * and a file that the last capture stored is not read again. The capture's span must be set.
 * Returns false if the store refused a part; the caller must report that loss. */
bool pt_encode_capture(struct pt_encoder_state *encoder, struct pt_capture *capture,
                       const struct source_host *host);
