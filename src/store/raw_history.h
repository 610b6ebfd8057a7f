/* The raw blocks and definitions in memory. Each format has a window of its own, so a fast source
 * cannot push out another's history, or the samples. All zeros is an empty one. */
#pragma once

#include "event/info.h"
#include "store/window.h"

struct raw_window {
    const char *format;
    struct window blocks;
    uint64_t evicted_ns;    /* Up to here, blocks were dropped to stay within the memory limit. */
    struct map definitions; /* By key. */
};

struct raw_history {
    VEC(struct raw_window) formats;
    uint64_t definition_count;
};

/* Each takes the reference. A NULL definition forgets the key. */
void raw_history_add(struct raw_history *history, const char *format, struct chunk *block);
void raw_history_define(struct raw_history *history, const char *format, uint64_t key,
                        struct chunk *definition);

void raw_history_drop_blocks(struct raw_history *history, const char *format);

/* Returns the size of the blocks that are left. */
size_t raw_history_trim(struct raw_history *history, uint64_t keep_from_ns, size_t limit_bytes);

/* Fills empty `records` with every definition, and the blocks that end at or after `from_ns`. */
void raw_history_share(const struct raw_history *history, uint64_t from_ns,
                       struct raw_records *records);

/* Adds a note for each format whose history was cut short by the memory limit. */
void raw_history_describe(const struct raw_history *history, struct recording_info *info);

void raw_history_free(struct raw_history *history);
