/* Describing one frame takes many small reads from a few objects, and each read of the target is a
 * system call. This keeps the lines of memory that they were in, until it is cleared. */
#pragma once

#include "code/runtimes/memory.h"

struct read_cache;

/* free() frees it. */
struct read_cache *read_cache_new(const struct runtime *runtime);
void read_cache_clear(struct read_cache *cache);

/* As runtime_read_some() and runtime_read_number(). */
size_t read_cache_some(struct read_cache *cache, uint64_t address, void *bytes, size_t size);
uint64_t read_cache_number(struct read_cache *cache, uint64_t address, size_t size);
