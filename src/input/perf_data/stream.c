#include "input/perf_data/stream.h"

#include <zstd.h>

#include "base/units.h"
#include "input/perf_data/format.h"

/* Room for several of the largest record, whose size is 16 bits. */
#define BLOCK_SIZE (256 * KIB)

struct block {
    size_t references;
    struct block *next_spare;
    uint8_t bytes[BLOCK_SIZE];
};

/* Bytes that have arrived, and have yet to be handed out as records. */
struct read_buffer {
    struct block *block;
    size_t start, end;
};

struct stream {
    FILE *file;
    struct quota *quota;
    uint64_t unread;
    enum stream_state state;

    /* Compressed records make up one zstd stream, which is cut with no regard for the records in
     * it, and plain records come in between. */
    struct read_buffer plain, unpacked;
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer packed; /* Lies in the plain buffer, which stands still until this is used up. */
    bool is_unpacking;

    struct block *spares;
    size_t block_count;
};

static struct block *take_block(struct stream *stream)
{
    struct block *block = stream->spares;
    if (block)
        stream->spares = block->next_spare;
    else
        block = must_realloc(NULL, 1, sizeof *block);
    block->references = 1;
    stream->block_count++;
    return block;
}

void block_retain(struct block *block)
{
    block->references++;
}

void stream_release(struct stream *stream, struct block *block)
{
    if (--block->references)
        return;
    block->next_spare = stream->spares;
    stream->spares = block;
    stream->block_count--;
}

size_t stream_memory(const struct stream *stream)
{
    return stream->block_count * sizeof(struct block);
}

struct stream *stream_new(FILE *file, uint64_t size, struct quota *quota)
{
    struct stream *stream = must_calloc(1, sizeof *stream);
    stream->quota = quota;
    stream->file = file;
    stream->unread = size;
    stream->plain.block = take_block(stream);
    stream->unpacked.block = take_block(stream);
    return stream;
}

void stream_free(struct stream *stream)
{
    stream_release(stream, stream->plain.block);
    stream_release(stream, stream->unpacked.block);
    for (struct block *block; (block = stream->spares); free(block))
        stream->spares = block->next_spare;
    ZSTD_freeDCtx(stream->zstd);
    free(stream);
}

enum stream_state stream_state(const struct stream *stream)
{
    return stream->state;
}

static struct cursor unread_bytes(const struct read_buffer *buffer)
{
    return cursor_over(buffer->block->bytes + buffer->start, buffer->end - buffer->start);
}

/* Only for a buffer that holds less than a record. Returns how much it can take. */
static size_t make_room(struct stream *stream, struct read_buffer *buffer)
{
    if (buffer->end == BLOCK_SIZE) {
        struct cursor rest = unread_bytes(buffer);
        struct block *block = take_block(stream);
        memcpy(block->bytes, rest.at, rest.left);
        stream_release(stream, buffer->block);
        *buffer = (struct read_buffer){block, 0, rest.left};
    }
    return BLOCK_SIZE - buffer->end;
}

static bool read_more(struct stream *stream)
{
    struct read_buffer *buffer = &stream->plain;
    size_t room = make_room(stream, buffer);
    size_t size =
        fread(buffer->block->bytes + buffer->end, 1, MIN(room, stream->unread), stream->file);
    buffer->end += size;
    quota_earn(stream->quota, size);
    if (stream->unread != STREAM_TO_END)
        stream->unread -= size;
    return size;
}

static void unpack_more(struct stream *stream)
{
    struct read_buffer *buffer = &stream->unpacked;
    make_room(stream, buffer);
    ZSTD_outBuffer out = {buffer->block->bytes, BLOCK_SIZE, buffer->end};
    if (ZSTD_isError(ZSTD_decompressStream(stream->zstd, &out, &stream->packed)))
        stream->state = STREAM_DAMAGED;
    quota_take(stream->quota, QUOTA_UNPACKED_BYTES, out.pos - buffer->end);
    buffer->end = out.pos;
    stream->is_unpacking = stream->packed.pos < stream->packed.size || out.pos == out.size;
}

static void start_unpacking(struct stream *stream, const struct raw_record *record)
{
    struct cursor in = record->bytes;
    cursor_take(&in, PERF_RECORD_HEADER_SIZE);
    if (record->type == PERF_RECORD_COMPRESSED2) /* It is padded, so it gives the true size. */
        in = cursor_take(&in, cursor_u64(&in));
    stream->zstd = stream->zstd ?: ZSTD_createDCtx();
    if (in.failed || !stream->zstd)
        stream->state = STREAM_DAMAGED;
    stream->packed = (ZSTD_inBuffer){in.at, in.left, 0};
    stream->is_unpacking = in.left;
}

static bool cut_record(struct stream *stream, struct read_buffer *buffer, struct raw_record *record)
{
    struct cursor in = unread_bytes(buffer), header = in;
    uint32_t type = cursor_u32(&header);
    cursor_u16(&header);
    uint16_t size = cursor_u16(&header);
    if (header.failed)
        return false;
    if (size < PERF_RECORD_HEADER_SIZE || !type || type > UINT8_MAX)
        stream->state = STREAM_DAMAGED;
    if (stream->state != STREAM_SOUND || size > in.left)
        return false;
    *record = (struct raw_record){type, cursor_take(&in, size), buffer->block};
    buffer->start += size;
    return true;
}

static bool ends_early(const struct stream *stream)
{
    return unread_bytes(&stream->plain).left || unread_bytes(&stream->unpacked).left ||
           (stream->unread && stream->unread != STREAM_TO_END);
}

bool stream_next(struct stream *stream, struct raw_record *record)
{
    while (stream->state == STREAM_SOUND && quota_take(stream->quota, QUOTA_EVENTS, 1)) {
        if (cut_record(stream, &stream->unpacked, record))
            return true;
        if (stream->state != STREAM_SOUND)
            break;
        if (stream->is_unpacking) {
            unpack_more(stream);
        } else if (cut_record(stream, &stream->plain, record)) {
            if (record->type != PERF_RECORD_COMPRESSED && record->type != PERF_RECORD_COMPRESSED2)
                return true;
            start_unpacking(stream, record);
        } else if (stream->state == STREAM_SOUND && !read_more(stream)) {
            stream->state = ends_early(stream) ? STREAM_CUT : STREAM_SOUND;
            break;
        }
    }
    return false;
}

void stream_take_payload(struct stream *stream, uint64_t size, struct buffer *kept)
{
    if (stream->is_unpacking) /* perf never compresses a record that has one. */
        stream->state = STREAM_DAMAGED;
    while (size && stream->state == STREAM_SOUND) {
        struct cursor in = unread_bytes(&stream->plain);
        size_t part = MIN(size, in.left);
        if (kept)
            buffer_bytes(kept, in.at, part);
        stream->plain.start += part;
        size -= part;
        if (size && !read_more(stream))
            stream->state = STREAM_CUT;
    }
}
