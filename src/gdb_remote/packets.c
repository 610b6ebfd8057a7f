#include "gdb_remote/packets.h"

#include <stdio.h>

#define ESCAPE '}'
#define ESCAPE_MASK 0x20
#define TRAILER_SIZE 3

struct gdb_reader {
    size_t limit;
    struct buffer bytes;
    size_t taken, scanned;
    bool is_discarding;
};

struct gdb_reader *gdb_reader_new(size_t limit)
{
    struct gdb_reader *reader = must_calloc(1, sizeof *reader);
    reader->limit = limit;
    return reader;
}

static void checksum(const uint8_t *bytes, size_t size, char digits[3])
{
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += bytes[i];
    snprintf(digits, 3, "%02x", sum);
}

void gdb_reader_add(struct gdb_reader *reader, const void *bytes, size_t size)
{
    vec_remove(&reader->bytes, 0, reader->taken);
    reader->taken = 0;
    buffer_bytes(&reader->bytes, bytes, size);
}

bool gdb_reader_next(struct gdb_reader *reader, struct gdb_frame *frame)
{
    size_t left = reader->bytes.count - reader->taken;
    if (!left)
        return false;
    const uint8_t *start = reader->bytes.items + reader->taken;
    if (!reader->is_discarding && *start != '$' && *start != '%') {
        *frame = (struct gdb_frame){.kind = GDB_FRAME_BYTE, .whole = cursor_over(start, 1)};
        reader->taken++;
        return true;
    }
    const uint8_t *hash = memchr(start + reader->scanned, '#', left - reader->scanned);
    size_t size = hash ? (size_t)(hash - start) : left;
    reader->is_discarding |= size > reader->limit;
    if (left - size < TRAILER_SIZE) {
        reader->taken += reader->is_discarding ? size : 0;
        reader->scanned = reader->is_discarding ? 0 : size;
        return false;
    }
    *frame = (struct gdb_frame){.kind = GDB_FRAME_OVERSIZED};
    if (!reader->is_discarding) {
        char digits[3];
        checksum(start + 1, size - 1, digits);
        *frame = (struct gdb_frame){GDB_FRAME_PACKET, cursor_over(start, size + TRAILER_SIZE),
                                    cursor_over(start + 1, size - 1),
                                    strncasecmp(digits, (const char *)start + size + 1, 2) == 0};
    }
    reader->taken += size + TRAILER_SIZE;
    reader->scanned = 0;
    reader->is_discarding = false;
    return true;
}

void gdb_reader_free(struct gdb_reader *reader)
{
    vec_free(&reader->bytes);
    free(reader);
}

bool gdb_take_prefix(struct cursor *payload, const char *prefix)
{
    size_t size = strlen(prefix);
    if (payload->left < size || memcmp(payload->at, prefix, size) != 0)
        return false;
    cursor_take(payload, size);
    return true;
}

void gdb_put_packet(struct buffer *out, const void *payload, size_t size)
{
    char trailer[1 + 3] = "#";
    checksum(payload, size, trailer + 1);
    gdb_put_text(out, "$");
    buffer_bytes(out, payload, size);
    gdb_put_text(out, trailer);
}

void gdb_put_escaped(struct buffer *out, const void *bytes, size_t size)
{
    vec_reserve(out, out->count + 2 * size);
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = ((const uint8_t *)bytes)[i];
        if (byte == '#' || byte == '$' || byte == '*' || byte == ESCAPE) {
            out->items[out->count++] = ESCAPE;
            byte ^= ESCAPE_MASK;
        }
        out->items[out->count++] = byte;
    }
}

void gdb_put_unescaped(struct buffer *out, struct cursor bytes)
{
    while (bytes.left) {
        uint8_t byte = cursor_u8(&bytes);
        vec_push(out, byte == ESCAPE && bytes.left ? cursor_u8(&bytes) ^ ESCAPE_MASK : byte);
    }
}

void gdb_put_hex(struct buffer *out, const char *text)
{
    for (char digits[3]; *text; text++) {
        snprintf(digits, sizeof digits, "%02x", (unsigned char)*text);
        gdb_put_text(out, digits);
    }
}

void gdb_put_error(struct buffer *out, const char *text)
{
    gdb_put_text(out, "Eff;");
    gdb_put_hex(out, text);
}
