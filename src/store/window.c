#include "store/window.h"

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

void window_clear(struct window *window)
{
    vec_each (chunk, &window->chunks)
        chunk_release(*chunk);
    vec_free(&window->chunks);
    *window = (struct window){0};
}
