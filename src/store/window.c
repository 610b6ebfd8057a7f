#include "store/window.h"

#include "base/file.h"
#include "store/record.h"

#define WRITE_BATCH_SIZE (256 * KIB)

void window_add(struct window *window, struct chunk *chunk)
{
    vec_push(&window->chunks, chunk);
    window->size_bytes += chunk->size;
}

void window_trim(struct window *window, uint64_t keep_from_ns, size_t limit_bytes)
{
    size_t dropped = 0;
    for (; dropped + 1 < window->chunks.count; dropped++) {
        struct chunk *chunk = window->chunks.items[dropped];
        if (chunk->span.end_ns >= keep_from_ns && window->size_bytes <= limit_bytes)
            break;
        window->whole_from_ns = MAX(window->whole_from_ns, chunk->span.end_ns);
        window->size_bytes -= chunk->size;
        chunk_release(chunk);
    }
    vec_remove(&window->chunks, 0, dropped);
}

void window_share(struct window *copy, const struct window *window, uint64_t from_ns)
{
    copy->whole_from_ns = MAX(window->whole_from_ns, from_ns);
    vec_each (chunk, &window->chunks)
        if ((*chunk)->span.end_ns >= copy->whole_from_ns)
            window_add(copy, chunk_retain(*chunk));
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

int window_write(const struct window *window, const struct raw_records *raw,
                 const struct recording_info *info, int fd)
{
    /* After each chunk comes the earliest start among those still to come. */
    size_t count = window->chunks.count;
    uint64_t *horizons = must_calloc(count + 1, sizeof *horizons);
    horizons[count] = info->end_ns;
    for (size_t i = count; i--;)
        horizons[i] = MIN(horizons[i + 1], start_of(window, i));

    struct writer writer = {.fd = fd};
    record_put_file_header(&writer.out);
    record_put_info(&writer.out, info);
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

void window_clear(struct window *window)
{
    vec_each (chunk, &window->chunks)
        chunk_release(*chunk);
    vec_free(&window->chunks);
    *window = (struct window){0};
}
