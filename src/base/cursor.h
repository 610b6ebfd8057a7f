/* The one way to parse bytes. A read past the end gives zeros and sets `failed` for good,
 * so a parser reads all its fields and checks once. Numbers are little-endian. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.at = bytes, .left = size};
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->failed = true;
    cursor->left = 0;
}

/* Consumes `size` bytes and gives a cursor over them. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor->left)
        cursor_fail(cursor);
    if (cursor->failed || !size)
        return (struct cursor){.at = cursor->at, .failed = cursor->failed};
    struct cursor taken = cursor_over(cursor->at, size);
    cursor->at += size;
    cursor->left -= size;
    return taken;
}

/* An unsigned number of 1 to 8 bytes. */
static inline uint64_t cursor_fixed(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    struct cursor bytes = cursor_take(cursor, size);
    if (bytes.left)
        memcpy(&value, bytes.at, size);
    return le64toh(value);
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_fixed(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_fixed(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_fixed(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_fixed(cursor, 8);
}

static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

/* A varint that must be below `limit`. */
static inline uint64_t cursor_index(struct cursor *cursor, uint64_t limit)
{
    uint64_t index = cursor_varint(cursor);
    if (index < limit)
        return index;
    cursor_fail(cursor);
    return 0;
}

/* A varint length, then that many bytes. */
static inline struct cursor cursor_sized(struct cursor *cursor)
{
    return cursor_take(cursor, cursor_varint(cursor));
}

/* A string that ends with a NUL inside the data. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const uint8_t *end = cursor->left ? memchr(cursor->at, 0, cursor->left) : NULL;
    if (!end) {
        cursor_fail(cursor);
        return "";
    }
    return (const char *)cursor_take(cursor, (uint64_t)(end - cursor->at) + 1).at;
}
