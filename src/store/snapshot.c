/* A snapshot is references to sealed chunks, which the sealing thread takes in its turn. */
#include <errno.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/file.h"
#include "store/record.h"
#include "store/state.h"

#define WRITE_BATCH_SIZE (256 * KIB)

struct snapshot {
    atomic_uint references;
    struct store *store;
    struct snapshot *earlier; /* Only until it is ready. */
    struct recording_info info;
    struct window window;
    struct raw_records raw;
    sem_t ready;
};

/* Puts first those of the earlier snapshot's chunks that the window has dropped since. */
static void add_earlier(struct snapshot *snapshot)
{
    const struct window *earlier = &snapshot->earlier->window;
    struct window *later = &snapshot->window;
    struct window both = {.whole_from_ns = MIN(earlier->whole_from_ns, later->whole_from_ns)};
    struct map is_later = {0};
    vec_each (chunk, &later->chunks)
        map_set_number(&is_later, (uintptr_t)*chunk, 1);
    /* A stall that is saved many times must not take ever more memory. */
    size_t room = snapshot->store->memory_bytes;
    vec_each (chunk, &earlier->chunks)
        if (!map_number(&is_later, (uintptr_t)*chunk) && both.size_bytes <= room)
            window_add(&both, chunk_retain(*chunk));
    vec_each (chunk, &later->chunks)
        window_add(&both, chunk_retain(*chunk));
    if (later->whole_from_ns > snapshot->earlier->info.end_ns)
        info_add_note(&snapshot->info, "the middle of a stall did not fit in --memory");
    map_free(&is_later);
    window_clear(later);
    *later = both;
    snapshot_free(snapshot->earlier);
}

static void fill_snapshot(void *context)
{
    struct snapshot *snapshot = context;
    struct recording_info *info = &snapshot->info;
    window_share(&snapshot->window, &snapshot->store->window, info->start_ns);
    if (snapshot->earlier)
        add_earlier(snapshot);
    if (snapshot->window.whole_from_ns > info->began_ns)
        info->dropped_by =
            must_strdup(snapshot->window.whole_from_ns > info->start_ns ? "memory" : "last");
    info->start_ns = snapshot->window.whole_from_ns;
    raw_history_share(&snapshot->store->raw, info->start_ns, &snapshot->raw);
    raw_history_describe(&snapshot->store->raw, info);
    sem_post(&snapshot->ready);
}

struct snapshot *store_snapshot(struct store *store, const struct recording_info *info)
{
    return store_snapshot_again(store, info, NULL);
}

struct snapshot *store_snapshot_again(struct store *store, const struct recording_info *info,
                                      struct snapshot *earlier)
{
    struct snapshot *snapshot = snapshot_retain(must_calloc(1, sizeof *snapshot));
    snapshot->store = store;
    snapshot->earlier = earlier ? snapshot_retain(earlier) : NULL;
    info_copy(&snapshot->info, info);
    sem_init(&snapshot->ready, 0, 0);
    store->keep_from_ns = MIN(store->keep_from_ns, info->start_ns);
    store_rotate(store, info->end_ns, false);
    /* A source may have got further than the others. */
    snapshot->info.end_ns = store->open[RV_STREAM_THREADS]->span.start_ns;
    worker_submit(store->sealer, fill_snapshot, snapshot);
    return snapshot;
}

/* Afterwards its info has the range that is really there. */
static void wait_until_ready(struct snapshot *snapshot)
{
    TEMP_FAILURE_RETRY(sem_wait(&snapshot->ready));
    sem_post(&snapshot->ready);
}

struct recording_info *snapshot_info(struct snapshot *snapshot)
{
    wait_until_ready(snapshot);
    return &snapshot->info;
}

size_t snapshot_size(struct snapshot *snapshot)
{
    wait_until_ready(snapshot);
    return snapshot->window.size_bytes + snapshot->raw.blocks.size_bytes;
}

struct writer {
    struct buffer out;
    int fd, result;
};

static void flush(struct writer *writer)
{
    writer->result =
        writer->result ?: file_write_all(writer->fd, writer->out.items, writer->out.count);
    writer->out.count = 0;
}

static void put_chunk(struct writer *writer, const struct chunk *chunk)
{
    buffer_bytes(&writer->out, chunk->record, chunk->size);
    if (writer->out.count > WRITE_BATCH_SIZE)
        flush(writer);
}

static uint64_t start_of(const struct window *window, size_t index)
{
    return index < window->chunks.count ? window->chunks.items[index]->span.start_ns : UINT64_MAX;
}

int snapshot_write(struct snapshot *snapshot, int fd)
{
    wait_until_ready(snapshot);
    const struct window *window = &snapshot->window;
    const struct raw_records *raw = &snapshot->raw;
    /* After each chunk comes the earliest start among those still to come. */
    size_t count = window->chunks.count;
    uint64_t *horizons = must_calloc(count + 1, sizeof *horizons);
    horizons[count] = snapshot->info.end_ns;
    for (size_t i = count; i--;)
        horizons[i] = MIN(horizons[i + 1], start_of(window, i));

    struct writer writer = {.fd = fd};
    record_put_file_header(&writer.out);
    record_put_info(&writer.out, &snapshot->info);
    vec_each (definition, &raw->definitions.chunks)
        put_chunk(&writer, *definition);
    for (size_t i = 0, block = 0; i < count || block < raw->blocks.chunks.count;) {
        bool is_chunk = i < count && horizons[i] <= start_of(&raw->blocks, block);
        put_chunk(&writer,
                  is_chunk ? window->chunks.items[i++] : raw->blocks.chunks.items[block++]);
        record_put_horizon(&writer.out, MIN(horizons[i], start_of(&raw->blocks, block)));
    }
    record_put(&writer.out, RV_END, "", 0);
    flush(&writer);
    vec_free(&writer.out);
    free(horizons);
    return writer.result;
}

struct snapshot *snapshot_retain(struct snapshot *snapshot)
{
    snapshot->references++;
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    if (!snapshot || --snapshot->references)
        return;
    wait_until_ready(snapshot);
    sem_destroy(&snapshot->ready);
    window_clear(&snapshot->window);
    window_clear(&snapshot->raw.definitions);
    window_clear(&snapshot->raw.blocks);
    info_free(&snapshot->info);
    free(snapshot);
}
