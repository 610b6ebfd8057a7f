/* The store's private state. store.c handles chunks and streaming, raw_jobs.c raw data, and
 * snapshot.c snapshots. */
#pragma once

#include <stdatomic.h>

#include "base/worker.h"
#include "store/disk_spool.h"
#include "store/live_threads.h"
#include "store/raw_history.h"
#include "store/raw_record.h"
#include "store/store.h"

struct store {
    /* The recording thread's. */
    struct chunk_builder *open[RV_STREAM_COUNT];
    struct map live_threads;
    uint64_t chunk_ns, keep_from_ns;
    size_t builder_limit, carried_size;
    size_t modules_preloaded;
    uint64_t events_dropped;

    /* The sealing thread's. */
    struct worker *sealer;
    struct window window;
    struct raw_history raw;
    ZSTD_CCtx *raw_zstd;
    VEC(const char *)
    unspooled_formats; /* Their blocks are handed over afresh for each snapshot. */

    size_t memory_bytes;
    struct disk_spool *spool; /* Or NULL. */
    int stream_fd;
    atomic_int stream_errno;
    atomic_size_t unsealed_bytes, unsealed_raw_bytes, window_bytes;
    _Atomic uint64_t whole_from_ns;
};

/* Closes the open chunks at `now_ns` and begins the next ones. */
void store_rotate(struct store *store, uint64_t now_ns, bool may_drop);

/* These two are for the sealing thread. */
void store_stream_bytes(struct store *store, const void *bytes, size_t size);
void store_trim_raw(struct store *store, uint64_t keep_from_ns);
