/* The framing of GDB's remote protocol: $payload#checksum, with single bytes between packets. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#define GDB_ACK '+'
#define GDB_NACK '-'
#define GDB_INTERRUPT '\3'

enum gdb_frame_kind {
    GDB_FRAME_BYTE,      /* Outside any packet. */
    GDB_FRAME_PACKET,    /* Or a notification, which begins with %. */
    GDB_FRAME_OVERSIZED, /* One that was past the limit has ended. None of it is kept. */
};

/* It points into the reader, until that is next given bytes. */
struct gdb_frame {
    enum gdb_frame_kind kind;
    struct cursor whole, payload;
    bool is_intact; /* The checksum is right. */
};

/* Splits a stream of bytes into frames. `limit` is the size of the longest packet. */
struct gdb_reader *gdb_reader_new(size_t limit);

/* Take every frame with gdb_reader_next() before adding more bytes. */
void gdb_reader_add(struct gdb_reader *reader, const void *bytes, size_t size);
bool gdb_reader_next(struct gdb_reader *reader, struct gdb_frame *frame);
void gdb_reader_free(struct gdb_reader *reader);

/* Consumes the prefix if it is there. */
bool gdb_take_prefix(struct cursor *payload, const char *prefix);

/* Each appends. */
void gdb_put_packet(struct buffer *out, const void *payload, size_t size);
void gdb_put_escaped(struct buffer *out, const void *bytes, size_t size);
void gdb_put_unescaped(struct buffer *out, struct cursor bytes);
void gdb_put_hex(struct buffer *out, const char *text);
void gdb_put_error(struct buffer *out, const char *text);

static inline void gdb_put_text(struct buffer *out, const char *text)
{
    buffer_bytes(out, text, strlen(text));
}
