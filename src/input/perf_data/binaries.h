/* Finds, on this machine, the files that a recording's processes had mapped. A file is used only if
 * there is reason to think that it is the same one: wrong names are worse than none. */
#pragma once

#include "code/process/module_cache.h"
#include "input/perf_data/header.h"
#include "source/perf/decode/record.h"

struct binaries;

struct binaries *binaries_new(struct header *header);
void binaries_free(struct binaries *binaries);

/* The module behind a mapping record. Never NULL: it has no descriptor if its file was not found.
 * It lasts as long as the table. */
struct module *binaries_get(struct binaries *binaries, const struct perf_record *mapping);

/* Call this for a module that appears in a stack. Returns whether it is the recorded file. */
bool binaries_verify(struct binaries *binaries, const struct module *module);

/* Adds warnings to the input about the modules that failed binaries_verify(). */
void binaries_warn(const struct binaries *binaries);

/* Opens what perf keeps for a build id, such as "elf" or "kallsyms", in the cache that is under
 * --symfs, or else in $PERF_BUILDID_DIR or ~/.debug. -1 if there is none. */
int build_id_cache_open(const struct input *input, const struct build_id *id, const char *entry);

/* Gives back the descriptor if it is of an ELF file with that id. Otherwise it closes it. */
int keep_if_built_as(int fd, const struct build_id *id);
