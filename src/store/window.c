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

int window_write(const struct window *window, const struct recording_info *info, int fd)
{
    /* After each chunk comes the earliest start among those still to come. */
    size_t count = window->chunks.count;
    uint64_t *horizons = must_calloc(count + 1, sizeof *horizons);
    horizons[count] = info->end_ns;
    for (size_t i = count; i--;)
        horizons[i] = MIN(horizons[i + 1], window->chunks.items[i]->span.start_ns);

    struct buffer out = {0};
    record_put_file_header(&out);
    record_put_info(&out, info);
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        buffer_bytes(&out, window->chunks.items[i]->record, window->chunks.items[i]->size);
        record_put_horizon(&out, horizons[i + 1]);
        if (out.count > WRITE_BATCH_SIZE) {
            result = file_write_all(fd, out.items, out.count);
            out.count = 0;
        }
    }
    record_put(&out, RV_END, "", 0);
    if (result == 0)
        result = file_write_all(fd, out.items, out.count);
    vec_free(&out);
    free(horizons);
    return result;
}

void window_clear(struct window *window)
{
    vec_each (chunk, &window->chunks)
        chunk_release(*chunk);
    vec_free(&window->chunks);
    *window = (struct window){0};
}
