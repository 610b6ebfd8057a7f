/* A quota limits the memory and time that reading a file may take. A small compressed file can
 * expand to any size, while a long recording really has many of everything. So each kind of thing
 * has a fixed allowance, which grows with every byte that is read. docs/reference/limits.md gives
 * the figures.
 *
 * Taking too much does not fail. It sets `is_exceeded`, and the reader must then stop. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define QUOTA_VARIABLE "REARVIEW_READ_LIMITS"

enum quota_kind {
    QUOTA_UNPACKED_BYTES,
    QUOTA_EVENTS, /* And the entries of tables, which take as long to read. */
    QUOTA_THREADS,
    QUOTA_TRACKS,
    QUOTA_MARKS,
    QUOTA_FRAMES,
    QUOTA_NAMES,
    QUOTA_NAME_BYTES,
    QUOTA_MAPPINGS,
    QUOTA_KIND_END
};

struct quota {
    double scale;
    uint64_t file_bytes;
    uint64_t used[QUOTA_KIND_END];
    uint64_t allowed[QUOTA_KIND_END]; /* Worked out again only when it is passed. */
    bool is_exceeded;
    enum quota_kind exceeded;
};

/* Starts afresh, with the factor that QUOTA_VARIABLE gives. On failure the factor is 1. */
int quota_begin(struct quota *quota, struct error *err);

static inline void quota_earn(struct quota *quota, uint64_t file_bytes)
{
    quota->file_bytes += file_bytes;
}

void quota_review(struct quota *quota, enum quota_kind kind);

/* False if this or any other kind is exceeded. */
static inline bool quota_take(struct quota *quota, enum quota_kind kind, uint64_t count)
{
    if ((quota->used[kind] += count) > quota->allowed[kind])
        quota_review(quota, kind);
    return !quota->is_exceeded;
}

/* Fails if it is exceeded. */
int quota_check(const struct quota *quota, const char *file_name, struct error *err);
