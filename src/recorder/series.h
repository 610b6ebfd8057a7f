/* A series of numbered files, such as rearview-1.rv and rearview-2.rv: which number comes next, and
 * which files --keep-slowest keeps. It goes on from the files that earlier runs have left. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct series_file {
    uint64_t number;
    uint64_t id; /* Not 0 while the file is to be written again, by a snapshot with this id. */
    uint64_t severity_ns, cause;
};

/* Set the first group, and leave the rest zero. */
struct series {
    const char *output, *label; /* rearview.rv and "dump-" give rearview-dump-1.rv. */
    uint64_t most_kept;         /* 0 for no limit. */
    bool keeps_newest;          /* Otherwise it keeps the slowest. */

    uint64_t last_number;
    VEC(struct series_file) kept;
};

/* Looks for the files of earlier runs. Only .rv files whose description has `name` as its series
 * count as kept, so no other file is ever removed. */
void series_resume(struct series *series, const char *name);

/* If the file `output` holds a trigger, moves it to the next number, so that it is not replaced.
 * Returns its new path, which the caller frees; or NULL. It does not count as kept. */
char *series_take_in(struct series *series);

/* The file of an earlier snapshot with this id, or NULL. */
struct series_file *series_find(const struct series *series, uint64_t id);

/* The number for a snapshot, or 0 if it is not to be kept. No file of that number exists, unless it
 * has the same id. */
uint64_t series_number(struct series *series, struct series_file snapshot);

/* Notes that the file has been written. Returns the one that it pushes out, or all zeros.
 * The worst example of each cause goes only when every file is the worst example of its cause. */
struct series_file series_add(struct series *series, struct series_file file,
                              bool will_be_rewritten);

/* Frees the places of files that someone has moved or removed. */
void series_forget_missing(struct series *series);

bool series_has_file(const struct series *series, uint64_t number);

/* Whether the .rv file with that number is still that snapshot. Any thread may ask. */
bool series_file_is_same(const struct series *series, struct series_file file);

/* The length of the mildest file once the series is full, and until then 0. A snapshot that is no
 * slower is kept only for having a cause that no file has. */
uint64_t series_threshold_ns(const struct series *series);

/* The caller frees it. */
char *series_path(const struct series *series, uint64_t number);

void series_free(struct series *series);
