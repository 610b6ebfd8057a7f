/* Finds the module behind a live process's mapping, and shares it among processes. */
#pragma once

#include "base/procfs.h"
#include "code/module.h"

struct module_cache;

struct module_cache *module_cache_new(void);
void module_cache_free(struct module_cache *cache);

/* Never NULL: a file that cannot be opened gives a module with no descriptor. The cache keeps the
 * reference. */
struct module *module_cache_get(struct module_cache *cache, pid_t pid,
                                const struct mapped_file *file);

/* Whether the mapping has a file behind it at all. */
bool mapping_has_file(const struct mapped_file *file);

/* Drops the modules that nothing has held since the sweep before. */
void module_cache_sweep(struct module_cache *cache);
