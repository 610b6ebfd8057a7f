/* The names of numbered snapshots, and which of them --keep-slowest keeps. All zeros is a new
 * series. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct kept_snapshot {
    uint64_t number, severity_ns;
};

struct series {
    uint64_t count; /* How many have been numbered. */
    uint64_t dump_count;
    VEC(struct kept_snapshot) kept;
};

/* Whether series_next() would give it a name. */
bool series_wants(const struct series *series, uint64_t keep_slowest, uint64_t severity_ns);

/* rearview.rv gives rearview-1.rv and so on. NULL if `keep_slowest`, unless 0, says that this one
 * is not wanted. `obsolete` gets the name of the one that it pushes out, or NULL. The caller frees
 * both. */
char *series_next(struct series *series, const char *output, uint64_t keep_slowest,
                  uint64_t severity_ns, char **obsolete);

/* rearview-dump-1.rv and so on, passing over names that are taken. */
char *series_next_dump(struct series *series, const char *output);

void series_free(struct series *series);
