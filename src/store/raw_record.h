/* Raw blocks and definitions as records of an .rv file. */
#pragma once

#include "event/quota.h"
#include "event/raw.h"
#include "store/chunk.h"

struct raw_packer {
    struct ZSTD_CCtx_s *zstd;
};

/* With `is_hurried` it compresses less, and several times faster. */
struct chunk *raw_seal_block(struct raw_packer *packer, const struct raw_block *block,
                             bool is_hurried);
struct chunk *raw_seal_definition(struct raw_packer *packer,
                                  const struct raw_definition *definition);
void raw_packer_free(struct raw_packer *packer);

/* Each reads the front of a payload, and leaves the packed bytes. False if it is malformed. */
bool raw_read_block(struct cursor *payload, struct raw_block *block);
bool raw_read_definition(struct cursor *payload, struct raw_definition *definition);

/* Replaces what `plain` holds. False if the bytes are malformed, or past the quota. */
bool raw_unpack(struct cursor packed, struct buffer *plain, struct quota *quota);
