#include "store/raw_history.h"

/* A chunk, and its place among those that would otherwise sort alike. */
struct ranked {
    struct chunk *chunk;
    uint64_t rank;
};

typedef VEC(struct ranked) ranked_list;

static struct raw_window *window_of(struct raw_history *history, const char *format)
{
    vec_each (window, &history->formats)
        if (strcmp(window->format, format) == 0)
            return window;
    vec_push(&history->formats, (struct raw_window){.format = format});
    return vec_last(&history->formats);
}

void raw_history_add(struct raw_history *history, const char *format, struct chunk *block)
{
    window_add(&window_of(history, format)->blocks, block);
}

void raw_history_define(struct raw_history *history, const char *format, uint64_t key,
                        struct chunk *definition)
{
    struct map *definitions = &window_of(history, format)->definitions;
    struct ranked *kept = map_object(definitions, key, sizeof *kept);
    if (kept->chunk)
        chunk_release(kept->chunk);
    else
        kept->rank = history->definition_count++;
    kept->chunk = definition;
    if (!definition) {
        map_remove(definitions, key);
        free(kept);
    }
}

void raw_history_drop_blocks(struct raw_history *history, const char *format)
{
    struct raw_window *window = window_of(history, format);
    window_clear(&window->blocks);
    window->evicted_ns = 0;
}

size_t raw_history_trim(struct raw_history *history, uint64_t keep_from_ns, size_t limit_bytes)
{
    size_t size = 0;
    vec_each (window, &history->formats) {
        window_trim(&window->blocks, keep_from_ns, SIZE_MAX);
        size_t count = window->blocks.chunks.count;
        window_trim(&window->blocks, 0, limit_bytes);
        if (window->blocks.chunks.count < count)
            window->evicted_ns = window->blocks.whole_from_ns;
        size += window->blocks.size_bytes;
    }
    return size;
}

static int by_start(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return ORDER(a->chunk->span.start_ns, b->chunk->span.start_ns) ?: ORDER(a->rank, b->rank);
}

static void share_sorted(ranked_list *list, struct window *window)
{
    vec_sort(list, by_start);
    vec_each (item, list)
        window_add(window, chunk_retain(item->chunk));
    vec_free(list);
}

void raw_history_share(const struct raw_history *history, uint64_t from_ns,
                       struct raw_records *records)
{
    ranked_list definitions = {0}, blocks = {0};
    vec_each (window, &history->formats) {
        map_each (entry, &window->definitions)
            vec_push(&definitions, *(struct ranked *)entry->pointer);
        vec_each (block, &window->blocks.chunks)
            if ((*block)->span.end_ns >= from_ns)
                vec_push(&blocks, (struct ranked){*block, blocks.count});
    }
    share_sorted(&definitions, &records->definitions);
    share_sorted(&blocks, &records->blocks);
}

void raw_history_describe(const struct raw_history *history, struct recording_info *info)
{
    vec_each (window, &history->formats) {
        if (window->evicted_ns <= info->start_ns)
            continue;
        char *note = must_format(
            "only the last %s of the %s data is whole; a larger --memory keeps more",
            format_duration(minus(info->end_ns, window->evicted_ns)).text, window->format);
        info_add_note(info, note);
        free(note);
    }
}

void raw_history_free(struct raw_history *history)
{
    vec_each (window, &history->formats) {
        window_clear(&window->blocks);
        map_each (entry, &window->definitions)
            chunk_release(((struct ranked *)entry->pointer)->chunk);
        map_free_objects(&window->definitions);
    }
    vec_free(&history->formats);
}
