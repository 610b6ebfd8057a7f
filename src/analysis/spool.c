#include "analysis/spool.h"

#include <unistd.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/units.h"

#define EVENTS_IN_MEMORY 32768
#define DETAIL_BYTES_IN_MEMORY (4 * MIB)

/* Events in the file: first those that may yet be replaced, whole; then the rest, packed; and then
 * the details of them all. */
struct batch {
    uint64_t first_place, count;
    uint64_t offset, size, details_size;
    VEC(struct { uint16_t index; }) unfinished; /* In order. */
};

struct spool {
    VEC(struct event) recent;
    VEC(bool) is_finished; /* For each of those. */
    struct buffer details; /* Their arguments, branches and texts, each event's aligned. */
    VEC(struct batch) batches;
    struct buffer bytes;
    uint64_t filed; /* How many earlier events are in the file. */
    int fd;
    bool failed;
    struct error failure;
};

struct spool *spool_new(void)
{
    return must_calloc(1, sizeof(struct spool));
}

static void fail(struct spool *spool)
{
    if (!spool->failed)
        error_fill(&spool->failure, false,
                   "cannot use a scratch file: %m; set TMPDIR to a folder with room");
    spool->failed = true;
}

#define EVENT_WORDS (sizeof(struct event) / sizeof(uint64_t))
_Static_assert(EVENT_WORDS <= 64 && sizeof(struct event) % sizeof(uint64_t) == 0, "see pack()");

/* A mask of the words that differ from the event before, and then those words. */
static void pack(struct buffer *out, const struct event *event, const struct event *before)
{
    vec_reserve(out, out->count + sizeof(uint64_t) + sizeof *event);
    uint8_t *start = out->items + out->count, *at = start + sizeof(uint64_t);
    uint64_t mask = 0;
    for (size_t i = 0; i < EVENT_WORDS; i++) {
        uint64_t word, old;
        memcpy(&word, (const char *)event + i * sizeof word, sizeof word);
        memcpy(&old, (const char *)before + i * sizeof word, sizeof word);
        if (word == old)
            continue;
        mask |= UINT64_C(1) << i;
        at = mempcpy(at, &word, sizeof word);
    }
    memcpy(start, &mask, sizeof mask);
    out->count += (size_t)(at - start);
}

static void unpack(struct cursor *in, struct event *event)
{
    uint64_t mask = 0;
    struct cursor head = cursor_take(in, sizeof mask);
    if (head.left)
        memcpy(&mask, head.at, sizeof mask);
    struct cursor words = cursor_take(in, (uint64_t)__builtin_popcountll(mask) * sizeof mask);
    for (const uint8_t *at = words.at; mask && words.left; mask &= mask - 1, at += sizeof mask)
        memcpy((char *)event + (size_t)__builtin_ctzll(mask) * sizeof mask, at, sizeof mask);
}

static void file_recent(struct spool *spool)
{
    if (!spool->filed) {
        spool->fd = file_open_scratch(&spool->failure);
        spool->failed |= spool->fd < 0;
    }
    const struct batch *last = spool->batches.count ? vec_last(&spool->batches) : NULL;
    struct batch batch = {spool->filed, spool->recent.count,
                          .offset = last ? last->offset + last->size : 0,
                          .details_size = spool->details.count};
    struct buffer *bytes = &spool->bytes;
    bytes->count = 0;
    for (size_t i = 0; i < spool->recent.count; i++) {
        if (spool->is_finished.items[i])
            continue;
        vec_at(&batch.unfinished, batch.unfinished.count)->index = (uint16_t)i;
        buffer_bytes(bytes, &spool->recent.items[i], sizeof(struct event));
    }
    static const struct event blank;
    const struct event *before = &blank;
    for (size_t i = 0; i < spool->recent.count; i++) {
        if (!spool->is_finished.items[i])
            continue;
        pack(bytes, &spool->recent.items[i], before);
        before = &spool->recent.items[i];
    }
    buffer_bytes(bytes, spool->details.items, spool->details.count);
    batch.size = bytes->count;
    if (file_write_all(spool->fd, bytes->items, bytes->count) < 0)
        fail(spool);
    vec_push(&spool->batches, batch);
    spool->filed += spool->recent.count;
    spool->recent.count = spool->is_finished.count = spool->details.count = 0;
}

static bool has_details(const struct event *event)
{
    if (event->type == EVENT_SAMPLE)
        return event->sample.args.count || event->sample.branch_count;
    return event->type == EVENT_SLICE && event->slice.args.count;
}

static void put_details(struct buffer *out, const struct event *event)
{
    struct args args = event->type == EVENT_SAMPLE ? event->sample.args : event->slice.args;
    buffer_bytes(out, args.items, args.count * sizeof *args.items);
    if (event->type == EVENT_SAMPLE)
        buffer_bytes(out, event->sample.branches,
                     event->sample.branch_count * sizeof(struct branch));
    for (uint32_t i = 0; i < args.count; i++)
        if (args.items[i].kind == ARG_TEXT)
            buffer_string(out, args.items[i].text);
    buffer_bytes(out, &(uint64_t){0}, -out->count % sizeof(uint64_t));
}

/* Points the event at what put_details() wrote, and returns where that ends. */
static uint8_t *take_details(uint8_t *at, struct event *event)
{
    struct args *args = event->type == EVENT_SAMPLE ? &event->sample.args : &event->slice.args;
    struct arg *items = (void *)at;
    args->items = items;
    at += args->count * sizeof *items;
    if (event->type == EVENT_SAMPLE) {
        event->sample.branches = (void *)at;
        at += event->sample.branch_count * sizeof(struct branch);
    }
    for (uint32_t i = 0; i < args->count; i++)
        if (items[i].kind == ARG_TEXT)
            at += strlen(items[i].text = (char *)at) + 1;
    return at + -(uintptr_t)at % sizeof(uint64_t);
}

uint64_t spool_append(struct spool *spool, const struct event *event)
{
    if (spool->recent.count == EVENTS_IN_MEMORY || spool->details.count >= DETAIL_BYTES_IN_MEMORY)
        file_recent(spool);
    if (has_details(event))
        put_details(&spool->details, event);
    vec_push(&spool->recent, *event);
    vec_push(&spool->is_finished, event->type && event->type != EVENT_SLICE);
    return spool->filed + spool->recent.count - 1;
}

void spool_replace(struct spool *spool, uint64_t place, const struct event *event)
{
    if (place >= spool->filed) {
        spool->recent.items[place - spool->filed] = *event;
        spool->is_finished.items[place - spool->filed] = true;
        return;
    }
    const struct batch *batch =
        &spool->batches.items[vec_rank(&spool->batches, first_place, place) - 1];
    size_t slot = vec_rank(&batch->unfinished, index, place - batch->first_place) - 1;
    if (pwrite(spool->fd, event, sizeof *event, (off_t)(batch->offset + slot * sizeof *event)) !=
        sizeof *event)
        fail(spool);
}

static void send(const struct event *event, uint8_t **details, struct sink sink)
{
    struct event detailed;
    if (has_details(event)) {
        detailed = *event;
        event = &detailed;
        *details = take_details(*details, &detailed);
    }
    if (event->type)
        sink_send(sink, event);
}

static void send_batch(struct spool *spool, const struct batch *batch, struct sink sink)
{
    uint8_t *bytes = vec_reserve(&spool->bytes, batch->size);
    if (pread(spool->fd, bytes, batch->size, (off_t)batch->offset) != (ssize_t)batch->size)
        fail(spool);
    struct cursor packed = cursor_over(bytes, batch->size);
    cursor_take(&packed, batch->unfinished.count * sizeof(struct event));
    uint8_t *details = bytes + batch->size - batch->details_size;
    struct event whole, unpacked;
    memset(&unpacked, 0, sizeof unpacked);
    for (size_t i = 0, slot = 0; i < batch->count && !spool->failed; i++) {
        bool is_whole = slot < batch->unfinished.count && batch->unfinished.items[slot].index == i;
        if (is_whole)
            memcpy(&whole, bytes + slot++ * sizeof whole, sizeof whole);
        else
            unpack(&packed, &unpacked);
        send(is_whole ? &whole : &unpacked, &details, sink);
    }
}

int spool_replay(struct spool *spool, struct sink sink, struct error *err)
{
    for (size_t i = 0; i < spool->batches.count && !spool->failed; i++)
        send_batch(spool, &spool->batches.items[i], sink);
    uint8_t *details = spool->details.items;
    for (size_t i = 0; i < spool->recent.count && !spool->failed; i++)
        send(&spool->recent.items[i], &details, sink);
    if (spool->failed)
        *err = spool->failure;
    return spool->failed ? -1 : 0;
}

void spool_free(struct spool *spool)
{
    if (spool->filed && spool->fd >= 0)
        close(spool->fd);
    vec_each (batch, &spool->batches)
        vec_free(&batch->unfinished);
    vec_free(&spool->batches);
    vec_free(&spool->bytes);
    vec_free(&spool->is_finished);
    vec_free(&spool->recent);
    vec_free(&spool->details);
    free(spool);
}
