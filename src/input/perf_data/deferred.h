/* Joins the two halves of the call chains from `perf record --call-graph fp,defer`. A sample there
 * has the kernel's frames and a cookie. The user's frames follow in a record of their own, when the
 * thread returns to user space, which can be any time later. All zeros is a new table. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "source/perf/decode/record.h"

struct deferred_chains {
    bool is_in_use;       /* Some sample so far has a cookie. */
    struct map by_cookie; /* The user's frames that are read and not yet passed. */
    struct buffer joined;
};

/* Takes each record as it is read. Its bytes must last until it has been given to the next. */
void deferred_chains_note(struct deferred_chains *chains, const struct perf_record *record);

/* Takes each record in time order, and completes a sample's chain, which lasts until the next call.
 */
void deferred_chains_join(struct deferred_chains *chains, struct perf_record *record);

void deferred_chains_free(struct deferred_chains *chains);
