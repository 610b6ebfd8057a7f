#include "analysis/detail_queue.h"

#include "base/file.h"
#include "base/units.h"

#define BYTES_IN_MEMORY (4 * MIB)

static int scratch_failed(struct error *err)
{
    return error_set(err, "cannot use a scratch file: %m; set TMPDIR to a folder with room");
}

static int file_recent(struct detail_queue *queue, struct error *err)
{
    if (!queue->file) {
        int fd = file_open_scratch(err);
        if (fd < 0)
            return -1;
        queue->file = fdopen(fd, "w+");
    }
    size_t size = queue->recent.count;
    queue->recent.count = 0;
    return queue->file && fwrite(queue->recent.items, 1, size, queue->file) == size
               ? 0
               : scratch_failed(err);
}

int detail_queue_put(struct detail_queue *queue, const struct event *event, struct error *err)
{
    if (queue->recent.count >= BYTES_IN_MEMORY && file_recent(queue, err) < 0)
        return -1;
    bool is_sample = event->type == EVENT_SAMPLE;
    struct args args = is_sample ? event->sample.args : event->slice.args;
    size_t text_size = 0;
    for (uint32_t i = 0; i < args.count; i++)
        if (args.items[i].kind == ARG_TEXT)
            text_size += strlen(args.items[i].text) + 1;
    struct buffer *out = &queue->recent;
    buffer_bytes(out, &text_size, sizeof text_size);
    buffer_bytes(out, args.items, args.count * sizeof *args.items);
    if (is_sample)
        buffer_bytes(out, event->sample.branches,
                     event->sample.branch_count * sizeof(struct branch));
    for (uint32_t i = 0; i < args.count; i++)
        if (args.items[i].kind == ARG_TEXT)
            buffer_string(out, args.items[i].text);
    return 0;
}

static int begin_reading(struct detail_queue *queue, struct error *err)
{
    queue->is_reading = true;
    if (!queue->file)
        queue->file = fmemopen(queue->recent.items, queue->recent.count, "r");
    else if (file_recent(queue, err) < 0)
        return -1;
    return queue->file && fseek(queue->file, 0, SEEK_SET) == 0 ? 0 : scratch_failed(err);
}

static bool read_items(struct detail_queue *queue, void *items, size_t item_size, size_t count)
{
    return fread_unlocked(items, item_size, count, queue->file) == count;
}

int detail_queue_take(struct detail_queue *queue, struct event *event, struct error *err)
{
    if (!queue->is_reading && begin_reading(queue, err) < 0)
        return -1;
    bool is_sample = event->type == EVENT_SAMPLE;
    struct args *args = is_sample ? &event->sample.args : &event->slice.args;
    size_t branch_count = is_sample ? event->sample.branch_count : 0, text_size;
    if (!read_items(queue, &text_size, sizeof text_size, 1))
        return scratch_failed(err);
    vec_reserve(&queue->branches, branch_count);
    vec_reserve(&queue->texts, text_size);
    if (!read_items(queue, queue->args, sizeof(struct arg), args->count) ||
        !read_items(queue, queue->branches.items, sizeof(struct branch), branch_count) ||
        !read_items(queue, queue->texts.items, 1, text_size))
        return scratch_failed(err);
    const char *text = queue->texts.items;
    for (uint32_t i = 0; i < args->count; i++) {
        if (queue->args[i].kind == ARG_TEXT) {
            queue->args[i].text = text;
            text += strlen(text) + 1;
        }
    }
    args->items = queue->args;
    if (is_sample)
        event->sample.branches = queue->branches.items;
    return 0;
}

void detail_queue_free(struct detail_queue *queue)
{
    if (queue->file)
        fclose(queue->file);
    vec_free(&queue->recent);
    vec_free(&queue->branches);
    vec_free(&queue->texts);
}
