/* Writes protobuf straight into a buffer, with no message tree. */
#pragma once

#include "base/buffer.h"

static inline void proto_uint(struct buffer *out, uint32_t field, uint64_t value)
{
    buffer_varint(out, (uint64_t)field << 3);
    buffer_varint(out, value);
}

static inline void proto_fixed64(struct buffer *out, uint32_t field, uint64_t value)
{
    buffer_varint(out, (uint64_t)field << 3 | 1);
    value = htole64(value);
    buffer_bytes(out, &value, sizeof value);
}

static inline void proto_double(struct buffer *out, uint32_t field, double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    proto_fixed64(out, field, bits);
}

static inline void proto_bytes(struct buffer *out, uint32_t field, const void *bytes, size_t size)
{
    buffer_varint(out, (uint64_t)field << 3 | 2);
    buffer_sized(out, bytes, size);
}

static inline void proto_string(struct buffer *out, uint32_t field, const char *text)
{
    proto_bytes(out, field, text, strlen(text));
}

/* Opens a nested message. The result goes to proto_end(). */
static inline size_t proto_begin(struct buffer *out, uint32_t field)
{
    buffer_varint(out, (uint64_t)field << 3 | 2);
    buffer_varint(out, 0);
    return out->count;
}

/* One byte was left for the length. Few messages need more, and those are moved to make room. */
static inline void proto_end(struct buffer *out, size_t start)
{
    size_t size = out->count - start, extra = 0;
    for (size_t rest = size >> 7; rest; rest >>= 7)
        extra++;
    if (extra) {
        vec_reserve(out, out->count + extra);
        memmove(out->items + start + extra, out->items + start, size);
        out->count += extra;
    }
    for (size_t i = 0; i <= extra; i++, size >>= 7)
        out->items[start - 1 + i] = (uint8_t)((size & 0x7f) | (i < extra ? 0x80 : 0));
}

/* These are for a hot loop, and write into room that the caller has reserved. Each returns where it
 * ends. A message that is begun here must be shorter than 128 bytes. */
static inline uint8_t *proto_put_uint(uint8_t *at, uint32_t field, uint64_t value)
{
    return varint_put(varint_put(at, (uint64_t)field << 3), value);
}

static inline uint8_t *proto_put_begin(uint8_t *at, uint32_t field)
{
    return varint_put(at, (uint64_t)field << 3 | 2) + 1;
}

static inline void proto_put_end(uint8_t *start, const uint8_t *end)
{
    start[-1] = (uint8_t)(end - start);
}
