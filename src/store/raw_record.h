/* Raw blocks and definitions as records of an .rv file. */
#pragma once

#include <zstd.h>

#include "event/raw.h"
#include "store/chunk.h"

/* With `is_fast` it compresses less, and several times faster. */
struct chunk *raw_seal_block(ZSTD_CCtx *zstd, const struct raw_block *block, bool is_fast);
struct chunk *raw_seal_definition(ZSTD_CCtx *zstd, const struct raw_definition *definition);

/* Each reads the front of a payload, and leaves the packed bytes. False if it is malformed. */
bool raw_read_block(struct cursor *payload, struct raw_block *block);
bool raw_read_definition(struct cursor *payload, struct raw_definition *definition);
