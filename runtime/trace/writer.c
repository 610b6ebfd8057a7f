#include "trace/writer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define UNIT sizeof(struct ring_record)

/* The recorder's heartbeat is checked once in so many drops. */
#define DROPS_PER_CHECK 64

static uint64_t ring_size = UINT64_C(1) << 20;

void writer_configure(void)
{
    const char *text = secure_getenv("REARVIEW_RING_SIZE");
    char *unit;
    int error = errno;
    uint64_t wanted = text ? strtoull(text, &unit, 10) : 0;
    errno = error;
    if (!wanted)
        return;
    unsigned shift = *unit == 'K' || *unit == 'k' ? 10 : *unit == 'M' || *unit == 'm' ? 20 : 0;
    ring_size = RING_MIN_SIZE;
    while (ring_size < RING_MAX_SIZE && ring_size >> shift < wanted)
        ring_size *= 2;
}

bool writer_open(struct writer *writer, struct ring_request request)
{
    segment_check_recorder();
    *writer = (struct writer){0};
    for (request.size = ring_size; request.size >= RING_MIN_SIZE; request.size /= 4)
        if (segment_take_ring(&request, &writer->ring))
            return true;
    return false;
}

void writer_close(struct writer *writer)
{
    if (writer->ring.header)
        segment_end_ring(&writer->ring);
    *writer = (struct writer){0};
}

/* With no `start`, it only measures. */
struct packer {
    uint8_t *start;
    size_t size, capacity;
};

static bool pack(struct packer *packer, const void *bytes, size_t size)
{
    if (size > packer->capacity - packer->size)
        return false;
    if (packer->start && size)
        memcpy(packer->start + packer->size, bytes, size);
    packer->size += size;
    return true;
}

static bool pack_text(struct packer *packer, const char *text)
{
    return pack(packer, text, text ? strnlen(text, SEGMENT_MAX_TEXT) : 0) && pack(packer, "", 1);
}

static bool pack_arg(struct packer *packer, const struct rearview_arg *arg)
{
    uint8_t kind = arg->kind == REARVIEW_ARG_TEXT     ? RING_ARG_TEXT
                   : arg->kind == REARVIEW_ARG_DOUBLE ? RING_ARG_DOUBLE
                   : arg->kind == REARVIEW_ARG_SIGNED ? RING_ARG_SIGNED
                                                      : RING_ARG_UNSIGNED;
    return pack(packer, &kind, 1) && pack_text(packer, arg->name) &&
           (kind == RING_ARG_TEXT ? pack_text(packer, arg->value.text)
                                  : pack(packer, &arg->value.u, sizeof arg->value.u));
}

static void pack_detail(struct packer *packer, const struct slice_detail *detail)
{
    struct ring_detail fixed = {.flow_out = detail->flow_out, .flow_in = detail->flow_in};
    packer->size = sizeof fixed;
    pack_text(packer, detail->name);
    while (fixed.arg_count < detail->arg_count && fixed.arg_count < RING_MAX_ARGS &&
           pack_arg(packer, &detail->args[fixed.arg_count]))
        fixed.arg_count++;
    if (packer->start)
        memcpy(packer->start, &fixed, sizeof fixed);
}

static size_t pack_payload(struct packer packer, const struct payload *payload)
{
    if (payload->detail)
        pack_detail(&packer, payload->detail);
    pack(&packer, payload->bytes, payload->size);
    if (payload->text)
        pack_text(&packer, payload->text);
    return packer.size;
}

static bool make_room(struct writer *writer, size_t size)
{
    uint64_t tail = atomic_load_explicit(&writer->ring.header->tail, memory_order_acquire);
    uint64_t used = writer->head - tail, whole = writer->ring.size;
    uint64_t to_end = whole - (writer->head & (whole - 1)), padding = size > to_end ? to_end : 0;
    if (used > whole || whole - used < padding + size)
        return false;
    if (padding) {
        *(struct ring_record *)writer_next(writer) = (struct ring_record){RING_RECORD_PAD, 0, 0, 0};
        writer_commit(writer, padding);
        to_end = whole;
    }
    uint64_t room = whole - used - padding;
    writer->limit = writer->head + (room < to_end ? room : to_end);
    return true;
}

static void drop(struct writer *writer, struct ring_record record)
{
    struct ring_overflow *overflow = &writer->overflow;
    if (!writer->has_dropped)
        writer->dropped_at = record.ticks;
    writer->has_dropped = true;
    writer->limit = 0;
    if (record.type == RING_RECORD_BEGIN || record.type == RING_RECORD_BEGIN_DETAIL)
        overflow->opened++;
    else if (record.type == RING_RECORD_END && overflow->opened)
        overflow->opened--;
    else if (record.type == RING_RECORD_END)
        overflow->closed++;
    atomic_store_explicit(&writer->ring.header->lost, ++overflow->lost, memory_order_release);
    if (overflow->lost % DROPS_PER_CHECK == 0)
        segment_check_recorder();
}

/* Leaves room for the `size` bytes that are to follow. */
static bool write_overflow_record(struct writer *writer, size_t size)
{
    if (!make_room(writer, 2 * UNIT + size))
        return false;
    struct ring_record *record = writer_next(writer);
    *record = (struct ring_record){RING_RECORD_OVERFLOW, 1, 0, writer->dropped_at};
    memcpy(record + 1, &writer->overflow, sizeof writer->overflow);
    writer_commit(writer, 2 * UNIT);
    writer->has_dropped = false;
    writer->overflow.closed = writer->overflow.opened = 0;
    return true;
}

void writer_put(struct writer *writer, struct ring_record record, const struct payload *payload)
{
    if (!writer->ring.header) {
        atomic_fetch_add_explicit(&segment->lost_without_ring, 1, memory_order_relaxed);
        return;
    }
    struct packer measurer = {.capacity = RING_MAX_RECORD - UNIT};
    record.extra = payload ? (uint16_t)((pack_payload(measurer, payload) + UNIT - 1) / UNIT) : 0;
    size_t size = (record.extra + 1u) * UNIT;
    if (!writer_has_room(writer, size) &&
        !(writer->has_dropped ? write_overflow_record(writer, size) : make_room(writer, size))) {
        drop(writer, record);
        return;
    }
    struct ring_record *next = writer_next(writer);
    *next = record;
    if (payload)
        pack_payload((struct packer){.start = (uint8_t *)(next + 1), .capacity = size - UNIT},
                     payload);
    writer_commit(writer, size);
}
