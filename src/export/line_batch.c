#include "export/line_batch.h"

#include <stdatomic.h>

#include "base/worker.h"

#define PART_EVENTS 512
#define PARTS 32

struct part {
    FILE *stream; /* Over `text`. */
    char *text;
    size_t size;
    bool is_filled; /* False if memory was short. */
};

struct line_batch {
    struct json json;
    line_writer *put;
    const void *context;
    bool has_other_cores;
    struct event_list events;
    struct part parts[PARTS];
    atomic_size_t next_part;
};

struct line_batch *line_batch_new(FILE *out, line_writer *put, const void *context)
{
    struct line_batch *batch = must_calloc(1, sizeof *batch);
    *batch =
        (struct line_batch){{.out = out}, put, context, .has_other_cores = worker_cpu_count() > 1};
    return batch;
}

static void fill_parts(void *context)
{
    struct line_batch *batch = context;
    for (size_t index; (index = batch->next_part++) < batch->events.count / PART_EVENTS;) {
        struct part *part = &batch->parts[index];
        part->stream = part->stream ?: open_memstream(&part->text, &part->size);
        if (!part->stream)
            continue;
        rewind(part->stream);
        struct json json = {.out = part->stream};
        for (size_t i = 0; i < PART_EVENTS; i++)
            batch->put(&json, &batch->events.items[index * PART_EVENTS + i], batch->context);
        part->is_filled = fflush(part->stream) == 0 && !ferror(part->stream);
    }
}

static void write_gathered(struct line_batch *batch)
{
    size_t whole_parts = batch->events.count / PART_EVENTS;
    batch->next_part = 0;
    if (whole_parts)
        worker_run_everywhere("jsonl", (whole_parts + 3) / 4, fill_parts, batch);
    size_t done = 0;
    for (; done < whole_parts && batch->parts[done].is_filled; done++)
        fwrite_unlocked(batch->parts[done].text, 1, batch->parts[done].size, batch->json.out);
    for (size_t i = done * PART_EVENTS; i < batch->events.count; i++)
        batch->put(&batch->json, &batch->events.items[i], batch->context);
    batch->events.count = 0;
}

void line_batch_write(struct line_batch *batch, const struct event *event)
{
    if (batch->events.count)
        write_gathered(batch);
    batch->put(&batch->json, event, batch->context);
}

void line_batch_add(struct line_batch *batch, const struct event *event)
{
    if (!batch->has_other_cores) {
        line_batch_write(batch, event);
        return;
    }
    vec_push(&batch->events, *event);
    if (batch->events.count == (size_t)PARTS * PART_EVENTS)
        write_gathered(batch);
}

void line_batch_free(struct line_batch *batch)
{
    write_gathered(batch);
    for (struct part *part = batch->parts; part < batch->parts + PARTS; part++) {
        if (part->stream)
            fclose(part->stream);
        free(part->text);
    }
    vec_free(&batch->events);
    free(batch);
}
