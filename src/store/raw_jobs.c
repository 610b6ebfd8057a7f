/* Hands raw blocks and definitions to the sealing thread. */
#include "base/units.h"
#include "store/state.h"

/* Of raw blocks that wait to be sealed. Past the first they are compressed less; past the second,
 * or twice the memory limit if that is more, they are refused. */
#define RAW_BACKLOG_FOR_FAST_LEVEL (16 * MIB)
#define RAW_BACKLOG_TO_REFUSE (256 * MIB)

/* Work for the sealing thread on a format's raw data. */
struct raw_job {
    struct store *store;
    union {
        struct raw_block block;
        struct raw_definition definition;
    };
    uint8_t bytes[];
};

static struct raw_job *raw_job_new(struct store *store, const void *bytes, size_t size)
{
    struct raw_job *job = must_realloc(NULL, sizeof *job + size, 1);
    job->store = store;
    if (size)
        memcpy(job->bytes, bytes, size);
    return job;
}

static bool is_spooled(const struct store *store, const char *format)
{
    vec_each (unspooled, &store->unspooled_formats)
        if (strcmp(*unspooled, format) == 0)
            return false;
    return store->spool;
}

static void seal_block(void *context)
{
    struct raw_job *job = context;
    struct store *store = job->store;
    job->block.bytes = job->bytes;
    bool is_fast = store->stream_fd >= 0 && store->unsealed_raw_bytes > RAW_BACKLOG_FOR_FAST_LEVEL;
    struct chunk *chunk = raw_seal_block(store->raw_zstd, &job->block, is_fast);
    store_stream_bytes(store, chunk->record, chunk->size);
    if (is_spooled(store, job->block.format))
        disk_spool_add(store->spool, chunk);
    raw_history_add(&store->raw, job->block.format, chunk);
    store_trim_raw(store, 0);
    store->unsealed_raw_bytes -= job->block.size;
    free(job);
}

bool store_keep_block(struct store *store, const struct raw_block *block)
{
    if (block->size > RAW_MAX_SIZE ||
        store->unsealed_raw_bytes > MAX(RAW_BACKLOG_TO_REFUSE, 2 * store->memory_bytes))
        return false;
    struct raw_job *job = raw_job_new(store, block->bytes, block->size);
    job->block = *block;
    store->unsealed_raw_bytes += block->size;
    worker_submit(store->sealer, seal_block, job);
    return true;
}

static void seal_definition(void *context)
{
    struct raw_job *job = context;
    struct store *store = job->store;
    job->definition.bytes = job->bytes;
    struct chunk *chunk =
        job->definition.size ? raw_seal_definition(store->raw_zstd, &job->definition) : NULL;
    if (chunk)
        store_stream_bytes(store, chunk->record, chunk->size);
    if (is_spooled(store, job->definition.format))
        disk_spool_define(store->spool, job->definition.format, job->definition.key, chunk);
    raw_history_define(&store->raw, job->definition.format, job->definition.key, chunk);
    free(job);
}

void store_define(struct store *store, const struct raw_definition *definition)
{
    struct raw_job *job = raw_job_new(store, definition->bytes, definition->size);
    job->definition = *definition;
    worker_submit(store->sealer, seal_definition, job);
}

static void drop_blocks(void *context)
{
    struct raw_job *job = context;
    if (is_spooled(job->store, job->block.format))
        vec_push(&job->store->unspooled_formats, job->block.format);
    raw_history_drop_blocks(&job->store->raw, job->block.format);
    free(job);
}

void store_drop_blocks(struct store *store, const char *format)
{
    struct raw_job *job = raw_job_new(store, NULL, 0);
    job->block.format = format;
    worker_submit(store->sealer, drop_blocks, job);
}
