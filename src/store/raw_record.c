#include "store/raw_record.h"

#define LEVEL 1
#define FAST_LEVEL (-4)

static struct chunk *seal(ZSTD_CCtx *zstd, enum rv_record type, struct buffer *payload,
                          struct cursor plain, int level)
{
    buffer_varint(payload, plain.left);
    size_t room = ZSTD_compressBound(plain.left);
    vec_reserve(payload, payload->count + room);
    size_t size =
        ZSTD_compressCCtx(zstd, payload->items + payload->count, room, plain.at, plain.left, level);
    payload->count += ZSTD_isError(size) ? 0 : size;
    struct chunk *chunk = chunk_from_payload(type, payload);
    vec_free(payload);
    return chunk;
}

struct chunk *raw_seal_block(ZSTD_CCtx *zstd, const struct raw_block *block, bool is_fast)
{
    struct buffer payload = {0};
    buffer_string(&payload, block->format);
    buffer_varint(&payload, block->stream);
    buffer_varint(&payload, block->is_last ? RV_BLOCK_IS_LAST : 0);
    buffer_varint(&payload, block->span.start_ns);
    buffer_varint(&payload, minus(block->span.end_ns, block->span.start_ns));
    struct chunk *chunk = seal(zstd, RV_RAW_BLOCK, &payload, cursor_over(block->bytes, block->size),
                               is_fast ? FAST_LEVEL : LEVEL);
    chunk->span = block->span;
    return chunk;
}

struct chunk *raw_seal_definition(ZSTD_CCtx *zstd, const struct raw_definition *definition)
{
    struct buffer payload = {0};
    buffer_string(&payload, definition->format);
    buffer_varint(&payload, definition->key);
    return seal(zstd, RV_RAW_DEFINITION, &payload, cursor_over(definition->bytes, definition->size),
                LEVEL);
}

bool raw_read_block(struct cursor *payload, struct raw_block *block)
{
    *block = (struct raw_block){.format = cursor_string(payload)};
    block->stream = cursor_varint(payload);
    block->is_last = cursor_varint(payload) & RV_BLOCK_IS_LAST;
    block->span.start_ns = cursor_index(payload, INT64_MAX / 2);
    block->span.end_ns = block->span.start_ns + cursor_index(payload, INT64_MAX / 2);
    return !payload->failed;
}

bool raw_read_definition(struct cursor *payload, struct raw_definition *definition)
{
    *definition = (struct raw_definition){.format = cursor_string(payload)};
    definition->key = cursor_varint(payload);
    return !payload->failed;
}
