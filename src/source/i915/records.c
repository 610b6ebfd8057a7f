#include "source/i915/records.h"

#include <errno.h>
#include <unistd.h>

#include "base/units.h"

/* Holds the largest record, and stays in the cache. */
#define BUFFER_SIZE (128 * KIB)

void oa_record_put(struct buffer *out, enum oa_record_type type, const void *payload, size_t size)
{
    size_t padded = roundup(size, 8);
    buffer_u32(out, type);
    buffer_u32(out, (uint32_t)(OA_HEADER_SIZE + padded) << 16);
    buffer_bytes(out, payload, size);
    buffer_bytes(out, (uint8_t[8]){0}, padded - size);
}

struct oa_reader oa_reader_of_file(int fd, uint64_t end)
{
    return (struct oa_reader){.buffer = must_calloc(1, BUFFER_SIZE), .fd = fd, .end = end};
}

void oa_reader_free(struct oa_reader *reader)
{
    free(reader->buffer);
    reader->buffer = NULL;
}

static bool refill(struct oa_reader *reader)
{
    size_t kept = reader->left.left;
    if (!reader->buffer)
        return false;
    if (kept)
        memmove(reader->buffer, reader->left.at, kept);
    ssize_t size = TEMP_FAILURE_RETRY(pread(reader->fd, reader->buffer + kept,
                                            MIN(BUFFER_SIZE - kept, reader->end - reader->offset),
                                            (off_t)reader->offset));
    if (size < 0) {
        reader->error = errno;
        size = 0;
    }
    reader->offset += (uint64_t)size;
    reader->left = cursor_over(reader->buffer, kept + (size_t)size);
    return size > 0;
}

bool oa_reader_next(struct oa_reader *reader, struct oa_record *record)
{
    do {
        struct cursor rest = reader->left;
        record->type = cursor_u32(&rest);
        uint32_t size = cursor_u32(&rest) >> 16;
        if (!rest.failed && size < OA_HEADER_SIZE) {
            reader->is_damaged = true;
            return false;
        }
        record->payload = cursor_take(&rest, size - OA_HEADER_SIZE);
        if (!rest.failed) {
            reader->left = rest;
            return true;
        }
    } while (refill(reader));
    return false;
}
