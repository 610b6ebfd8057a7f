/* Finds the module behind a live process's mapping. Processes that map the same file share one
 * module. A cache is for one thread. */
#pragma once

#include "base/procfs.h"
#include "code/module.h"

struct module_cache;

struct module_cache *module_cache_new(void);
void module_cache_free(struct module_cache *cache);

/* Never NULL: a file that can be neither opened nor rebuilt from memory gives a module with no
 * descriptor. The cache keeps the reference. */
struct module *module_cache_get(struct module_cache *cache, pid_t pid,
                                const struct mapped_file *file);

/* The same, for a process whose root was last seen to be `root`, which may be NULL. */
struct module *module_cache_find(struct module_cache *cache, pid_t tid, struct root_folder *root,
                                 const struct mapped_file *file);

/* NULL if the thread is gone, or may not be inspected. The cache keeps the reference. */
struct root_folder *module_cache_root(struct module_cache *cache, pid_t tid);

/* Has the runtime refreshed in the background from now on. */
void module_cache_watch(struct module_cache *cache, struct runtime *runtime);

/* Where runtimes leave their notes. */
struct note_queue *module_cache_notes(const struct module_cache *cache);

uint64_t module_cache_created_boot_ns(const struct module_cache *cache);

/* Whether its name is one that the kernel gives to plain or shared memory. */
bool mapping_is_anonymous(const struct mapped_file *file);

/* Whether the mapping has a file behind it at all. */
bool mapping_has_file(const struct mapped_file *file);

/* Drops the modules that only the cache has held since the previous sweep. Of the rest, those
 * that were used last keep their symbols and CFI, up to 64 MiB besides the largest module's. */
void module_cache_sweep(struct module_cache *cache);

/* For a note on a module whose file could not be opened: the reason, or the remedy. */
const char *module_cache_why_unopened(const struct module_cache *cache,
                                      const struct module *module);
