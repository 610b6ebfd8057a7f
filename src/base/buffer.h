/* Bytes being written. Fixed-size numbers are little-endian; varints are LEB128. */
#pragma once

#include <endian.h>
#include <stdint.h>

#include "base/vec.h"

NAMED_VEC(buffer, uint8_t);

static inline void buffer_bytes(struct buffer *buffer, const void *bytes, size_t size)
{
    vec_reserve(buffer, buffer->count + size);
    if (size)
        memcpy(buffer->items + buffer->count, bytes, size);
    buffer->count += size;
}

/* There must be room for 10 bytes. Returns where they end. */
static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static inline void buffer_varint(struct buffer *buffer, uint64_t value)
{
    vec_reserve(buffer, buffer->count + 10);
    buffer->count = (size_t)(varint_put(buffer->items + buffer->count, value) - buffer->items);
}

static inline void buffer_u32(struct buffer *buffer, uint32_t value)
{
    value = htole32(value);
    buffer_bytes(buffer, &value, sizeof value);
}

/* A varint length, then the bytes. */
static inline void buffer_sized(struct buffer *buffer, const void *bytes, size_t size)
{
    buffer_varint(buffer, size);
    buffer_bytes(buffer, bytes, size);
}

/* With its NUL. */
static inline void buffer_string(struct buffer *buffer, const char *text)
{
    buffer_bytes(buffer, text, strlen(text) + 1);
}
