/* Reads a perf map, in which a JIT lists its functions as lines of "START SIZE name", in hex. */
#pragma once

#include "code/module.h"
#include "code/runtimes/jit/jit_table.h"

/* How far a file has been read. All zeros is its start. */
struct perf_map_position {
    uint64_t offset;
    bool is_in_long_line;
    uint8_t last[64]; /* The bytes before the offset, to notice a file that was written anew. */
    size_t last_size;
};

/* Adds the whole lines that the first `size` bytes have gained. Other lines are passed over. */
void perf_map_read(int fd, uint64_t size, struct perf_map_position *position,
                   struct jit_table *table, struct jit_moment moment);

/* Whether `user` made the file, or else root did and it shows that user nothing new. */
bool jit_file_is_trusted(int fd, uid_t user);

/* A finished map as a module, to be mapped with no bias. Of lines that overlap, the last counts.
 * NULL if the file is absent, a link, or neither the caller's nor root's. Root may read anyone's.
 */
struct module *perf_map_module(const char *path);
