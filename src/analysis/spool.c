#include "analysis/spool.h"

#include <unistd.h>

#include "base/cursor.h"
#include "base/file.h"

#define EVENTS_IN_MEMORY 32768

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
    const struct spool_batch *last = spool->batches.count ? vec_last(&spool->batches) : NULL;
    struct spool_batch batch = {.offset = last ? last->offset + last->size : 0};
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
    batch.size = bytes->count;
    if (file_write_all(spool->fd, bytes->items, bytes->count) < 0)
        fail(spool);
    vec_push(&spool->batches, batch);
    spool->filed += spool->recent.count;
    spool->recent.count = spool->is_finished.count = 0;
}

uint64_t spool_append(struct spool *spool, const struct event *event)
{
    if (spool->recent.count == EVENTS_IN_MEMORY)
        file_recent(spool);
    if (event_has_details(event) && !spool->failed)
        spool->failed = detail_queue_put(&spool->details, event, &spool->failure) < 0;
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
    const struct spool_batch *batch = &spool->batches.items[place / EVENTS_IN_MEMORY];
    size_t slot = vec_rank(&batch->unfinished, index, place % EVENTS_IN_MEMORY) - 1;
    if (pwrite(spool->fd, event, sizeof *event, (off_t)(batch->offset + slot * sizeof *event)) !=
        sizeof *event)
        fail(spool);
}

static void send(struct spool *spool, const struct event *event, struct sink sink)
{
    struct event detailed;
    if (event_has_details(event)) {
        detailed = *event;
        event = &detailed;
        spool->failed = detail_queue_take(&spool->details, &detailed, &spool->failure) < 0;
    }
    if (event->type && !spool->failed)
        sink_send(sink, event);
}

static void send_batch(struct spool *spool, const struct spool_batch *batch, struct sink sink)
{
    uint8_t *bytes = vec_reserve(&spool->bytes, batch->size);
    if (pread(spool->fd, bytes, batch->size, (off_t)batch->offset) != (ssize_t)batch->size)
        fail(spool);
    struct cursor packed = cursor_over(bytes, batch->size);
    cursor_take(&packed, batch->unfinished.count * sizeof(struct event));
    struct event whole, unpacked;
    memset(&unpacked, 0, sizeof unpacked);
    for (size_t i = 0, slot = 0; i < EVENTS_IN_MEMORY && !spool->failed; i++) {
        bool is_whole = slot < batch->unfinished.count && batch->unfinished.items[slot].index == i;
        if (is_whole)
            memcpy(&whole, bytes + slot++ * sizeof whole, sizeof whole);
        else
            unpack(&packed, &unpacked);
        send(spool, is_whole ? &whole : &unpacked, sink);
    }
}

int spool_replay(struct spool *spool, struct sink sink, struct error *err)
{
    for (size_t i = 0; i < spool->batches.count && !spool->failed; i++)
        send_batch(spool, &spool->batches.items[i], sink);
    for (size_t i = 0; i < spool->recent.count && !spool->failed; i++)
        send(spool, &spool->recent.items[i], sink);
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
    detail_queue_free(&spool->details);
}
