#include "store/store.h"

#include <errno.h>

#include "base/file.h"
#include "store/record.h"
#include "store/runtime_frames.h"
#include "store/state.h"

/* Longer chunks repeat fewer names; shorter ones follow the window's limits more closely. */
#define CHUNKS_PER_WINDOW 8
#define SHORTEST_CHUNK_NS (100 * MILLISECOND)
#define LONGEST_CHUNK_NS (4 * SECOND)
#define LARGEST_BUILDER (8 * MIB)

/* With the time to seal it, this keeps a killed recorder's file within a second of the kill. */
#define STREAMED_CHUNK_NS (500 * MILLISECOND)

/* How late a marker or a trigger can come and still take its own place in a streamed file. */
#define LATENESS_NS (5 * SECOND)

/* Work for the sealing thread: chunks to seal, then bytes to stream. */
struct batch {
    struct store *store;
    struct chunk_builder *builders[RV_STREAM_COUNT];
    size_t memory;
    uint64_t keep_from_ns;
    struct buffer trailer;
    struct chunk *description; /* For the spool, or NULL. */
    bool ends_stretch;
};

struct store *store_new(uint64_t now_ns, uint64_t last_ns, uint64_t memory_bytes)
{
    struct store *store = must_calloc(1, sizeof *store);
    for (unsigned stream = 0; stream < RV_STREAM_COUNT; stream++)
        store->open[stream] = chunk_builder_new(stream, now_ns);
    store->chunk_ns = MIN(MAX(last_ns / CHUNKS_PER_WINDOW, SHORTEST_CHUNK_NS), LONGEST_CHUNK_NS);
    store->builder_limit = MIN(memory_bytes / CHUNKS_PER_WINDOW, LARGEST_BUILDER);
    store->memory_bytes = memory_bytes;
    store->stream_fd = -1;
    store->raw_zstd = ZSTD_createCCtx();
    store->sealer = worker_new("rearview-seal");
    return store;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    worker_free(store->sealer);
    for (unsigned stream = 0; stream < RV_STREAM_COUNT; stream++)
        chunk_builder_free(store->open[stream]);
    live_threads_free(&store->live_threads);
    window_clear(&store->window);
    raw_history_free(&store->raw);
    vec_free(&store->unspooled_formats);
    ZSTD_freeCCtx(store->raw_zstd);
    free(store);
}

void store_stream_bytes(struct store *store, const void *bytes, size_t size)
{
    if (store->stream_fd >= 0 && !store->stream_errno &&
        file_write_all(store->stream_fd, bytes, size) < 0)
        store->stream_errno = errno;
}

void store_trim_raw(struct store *store, uint64_t keep_from_ns)
{
    size_t raw_bytes = raw_history_trim(&store->raw, keep_from_ns, store->memory_bytes);
    store->window_bytes = store->window.size_bytes + raw_bytes;
}

static void run_batch(void *context)
{
    struct batch *batch = context;
    struct store *store = batch->store;
    /* The threads' chunk goes last, since the window never drops its newest. */
    for (unsigned stream = RV_STREAM_COUNT; stream--;) {
        if (!batch->builders[stream])
            continue;
        runtime_frames_name(batch->builders[stream]);
        struct chunk *chunk = chunk_seal(batch->builders[stream]);
        chunk_builder_free(batch->builders[stream]);
        store_stream_bytes(store, chunk->record, chunk->size);
        if (store->spool)
            disk_spool_add(store->spool, chunk);
        window_add(&store->window, chunk);
        /* The open chunk and the one being sealed count against the limit too. */
        window_trim(&store->window, batch->keep_from_ns,
                    store->memory_bytes - 2 * store->builder_limit);
    }
    store_stream_bytes(store, batch->trailer.items, batch->trailer.count);
    if (batch->description) {
        disk_spool_describe(store->spool, batch->description);
        chunk_release(batch->description);
    }
    if (store->spool && batch->ends_stretch)
        disk_spool_commit(store->spool, batch->keep_from_ns);
    store_trim_raw(store, batch->keep_from_ns);
    store->whole_from_ns = store->window.whole_from_ns;
    store->unsealed_bytes -= batch->memory;
    vec_free(&batch->trailer);
    free(batch);
}

static struct batch *batch_new(struct store *store)
{
    struct batch *batch = must_calloc(1, sizeof *batch);
    batch->store = store;
    batch->keep_from_ns = store->keep_from_ns;
    return batch;
}

void store_rotate(struct store *store, uint64_t now_ns, bool may_drop)
{
    /* A stalled pipe or disk must not make memory grow without end. */
    bool drop = may_drop && store->unsealed_bytes > MAX(store->memory_bytes, 8 * LARGEST_BUILDER);
    struct batch *batch = batch_new(store);
    for (unsigned stream = 0; stream < RV_STREAM_COUNT; stream++) {
        struct chunk_builder *closed = store->open[stream];
        closed->span.end_ns = MAX(closed->span.end_ns, now_ns);
        store->open[stream] = chunk_builder_new(stream, closed->span.end_ns);
        if (stream == RV_STREAM_THREADS) {
            live_threads_carry(&store->live_threads, closed, store->open[stream]);
            store->events_dropped = drop ? store->events_dropped + closed->event_count : 0;
        }
        if (stream == RV_STREAM_THREADS ? drop : !closed->event_count) {
            chunk_builder_free(closed);
        } else {
            batch->builders[stream] = closed;
            batch->memory += chunk_builder_memory(closed);
        }
    }
    store->carried_size = chunk_builder_memory(store->open[RV_STREAM_THREADS]);
    store->modules_preloaded = 0;
    if (drop)
        store_add(store, RV_STREAM_THREADS,
                  &(struct event){.type = EVENT_LOSS,
                                  .loss.count = store->events_dropped,
                                  .loss.reason = "events dropped because the output was too slow"});
    batch->ends_stretch = true;
    record_put_horizon(&batch->trailer, minus(now_ns, LATENESS_NS));
    store->unsealed_bytes += batch->memory;
    worker_submit(store->sealer, run_batch, batch);
}

/* An event that is earlier than the last begins a chunk of its own; reading merges them. */
static void split_if_earlier(struct store *store, enum rv_stream stream, uint64_t time_ns)
{
    struct chunk_builder *open = store->open[stream];
    if (!open->event_count) {
        open->span = (struct range){time_ns, time_ns};
    } else if (time_ns < open->span.end_ns) {
        struct batch *batch = batch_new(store);
        batch->builders[stream] = open;
        worker_submit(store->sealer, run_batch, batch);
        store->open[stream] = chunk_builder_new(stream, time_ns);
    }
}

void store_add(struct store *store, enum rv_stream stream, const struct event *event)
{
    if (stream != RV_STREAM_THREADS)
        split_if_earlier(store, stream, event->time_ns);
    uint32_t stack = chunk_builder_add(store->open[stream], event);
    if (stream == RV_STREAM_THREADS)
        live_threads_update(&store->live_threads, event, stack);
}

static void preload_symbols(void *argument)
{
    struct module *module = argument;
    if (module->namer_fd < 0) {
        module_borrow_symbols(module);
        module_return_symbols(module);
    }
    module_release(module);
}

void store_advance(struct store *store, uint64_t now_ns, uint64_t keep_from_ns)
{
    const struct chunk_builder *open = store->open[RV_STREAM_THREADS];
    /* Loading names early keeps a snapshot quick, and reads them before the file can change. */
    while (store->modules_preloaded < open->modules.count)
        worker_submit(store->sealer, preload_symbols,
                      module_retain(open->modules.items[store->modules_preloaded++].module));
    store->keep_from_ns = keep_from_ns;
    if (minus(now_ns, open->span.start_ns) >= store->chunk_ns ||
        chunk_builder_memory(open) >= store->carried_size + store->builder_limit)
        store_rotate(store, now_ns, true);
}

struct store_usage store_usage(const struct store *store)
{
    return (struct store_usage){store->whole_from_ns,
                                store->window_bytes + store->unsealed_bytes +
                                    store->unsealed_raw_bytes +
                                    chunk_builder_memory(store->open[RV_STREAM_THREADS])};
}

static void stream_info(struct store *store, const struct recording_info *info, bool is_first,
                        bool is_last)
{
    struct batch *batch = batch_new(store);
    if (is_first)
        record_put_file_header(&batch->trailer);
    record_put_info(&batch->trailer, info);
    if (is_last)
        record_put(&batch->trailer, RV_END, "", 0);
    worker_submit(store->sealer, run_batch, batch);
}

static void stream_and_clear(struct store *store, struct window *window)
{
    vec_each (chunk, &window->chunks)
        store_stream_bytes(store, (*chunk)->record, (*chunk)->size);
    window_clear(window);
}

/* Sources hand over their first definitions as they open, before there is a file. */
static void stream_earlier_raw(void *context)
{
    struct store *store = context;
    struct raw_records earlier = {0};
    raw_history_share(&store->raw, 0, &earlier);
    stream_and_clear(store, &earlier.definitions);
    stream_and_clear(store, &earlier.blocks);
}

void store_stream_to(struct store *store, int fd, const struct recording_info *info)
{
    worker_wait(store->sealer);
    store->stream_fd = fd;
    store->chunk_ns = STREAMED_CHUNK_NS;
    stream_info(store, info, true, false);
    worker_submit(store->sealer, stream_earlier_raw, store);
}

void store_stream_info(struct store *store, const struct recording_info *info)
{
    if (store->stream_fd >= 0)
        stream_info(store, info, false, false);
    if (!store->spool)
        return;
    /* The spool's history starts with its oldest chunk, whichever that is by then. */
    struct recording_info moving = *info;
    moving.start_ns = 0;
    struct buffer payload = record_info_payload(&moving);
    struct batch *batch = batch_new(store);
    batch->description = chunk_from_payload(RV_INFO, &payload);
    vec_free(&payload);
    worker_submit(store->sealer, run_batch, batch);
}

void store_spool_to(struct store *store, struct disk_spool *spool)
{
    store->spool = spool;
    store->chunk_ns = MIN(store->chunk_ns, STREAMED_CHUNK_NS);
}

void store_spool_finish(struct store *store, const struct recording_info *info)
{
    disk_spool_wait(store->spool); /* So that the last stretch is not dropped. */
    store_stream_info(store, info);
    store_rotate(store, info->end_ns, false);
    worker_wait(store->sealer);
}

int store_stream_error(const struct store *store)
{
    return store->stream_errno;
}

void store_stream_finish(struct store *store, const struct recording_info *info)
{
    store_rotate(store, info->end_ns, false);
    stream_info(store, info, false, true);
    worker_wait(store->sealer);
}
