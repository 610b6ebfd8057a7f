/* Hands captures to the recorder in the raw format that docs/formats.md specifies. */
#pragma once

#include "base/map.h"
#include "source/intel_pt/capture.h"
#include "source/source.h"

/* What has been handed over so far. All zeros is a new one. */
struct pt_keeper {
    struct map binaries; /* The last capture's definitions, by module. */
    uint64_t next_key;
};

void pt_keeper_free(struct pt_keeper *keeper);

/* Takes the place of the capture that was kept before. Of the files, only those that the traces
 * lead into are kept, and only those that it did not have are read. The span must be set. Returns
 * false if the store refused a part, which is the caller's loss to report. */
bool pt_keep(struct pt_keeper *keeper, struct pt_capture *capture, const struct source_host *host);
