/* The build ids that a file gives for the paths in it. All zeros is an empty table. */
#pragma once

#include "base/cursor.h"
#include "base/intern.h"
#include "input/perf_data/format.h"

/* In hex; empty if it is not known. */
struct build_id {
    char text[2 * PERF_BUILD_ID_SIZE + 1];
};

struct listed_build {
    struct build_id id;
    bool is_ambiguous; /* Several files had this path, as in containers. This is the first. */
};

struct build_ids {
    struct intern paths;
    VEC(struct listed_build) by_path;
};

#define KERNEL_PATH "[kernel.kallsyms]"

void build_ids_free(struct build_ids *ids);

/* Consumes one of perf's build id records. The kernel's is listed under KERNEL_PATH. */
void build_ids_read(struct build_ids *ids, struct cursor *in);

struct listed_build build_ids_find(struct build_ids *ids, const char *path);

struct build_id build_id_from(struct cursor bytes);

/* Compares with a file's own id, in hex, of which perf keeps only 20 bytes. */
bool build_id_matches(const struct build_id *id, const char *text);
