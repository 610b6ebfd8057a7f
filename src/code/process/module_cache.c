#include "code/process/module_cache.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "code/process/mapped_file_open.h"
#include "code/process/memory_image.h"
#include "code/runtimes/watch.h"
#include "code/unwind/trampoline_map.h"
#include "event/clock.h"
#include "event/notes.h"

#define DELETED " (deleted)"

/* For symbols and CFI, besides those of the largest module. */
#define MEMORY_BUDGET (64 * MIB)
#define OPENED_BETWEEN_TRIMS 16

struct cached {
    struct module *module;
    uint64_t device, inode;
    int shortage; /* As from mapped_file_open(). */
    bool idle;
    uint64_t used_at; /* The cache's count of trims. */
};

struct module_cache {
    VEC(struct cached) files;
    struct module *anonymous, *vdso;
    struct root_list roots;
    struct runtime_watch *watch;
    struct note_queue *notes;
    uint64_t created_boot_ns;
    uint64_t trim_count, opened_count;
};

static void copy_own_vdso(void *context, const struct mapped_file *file)
{
    if (file->start == getauxval(AT_SYSINFO_EHDR))
        file_write_all(*(int *)context, (const void *)(uintptr_t)file->start, file->size);
}

struct module_cache *module_cache_new(void)
{
    struct module_cache *cache = must_calloc(1, sizeof *cache);
    cache->created_boot_ns = clock_now_ns(CLOCK_BOOTTIME);
    cache->notes = note_queue_new();
    cache->anonymous = module_new(ANONYMOUS_PATH, -1);
    /* The kernel gives every 64-bit process the same vdso. */
    int fd = memfd_create("vdso", MFD_CLOEXEC);
    procfs_mappings(getpid(), copy_own_vdso, &fd);
    cache->vdso = module_new("[vdso]", fd);
    return cache;
}

void module_cache_free(struct module_cache *cache)
{
    vec_each (cached, &cache->files)
        module_release(cached->module);
    vec_free(&cache->files);
    runtime_watch_free(cache->watch);
    note_queue_release(cache->notes);
    root_list_free(&cache->roots);
    module_release(cache->anonymous);
    module_release(cache->vdso);
    free(cache);
}

uint64_t module_cache_created_boot_ns(const struct module_cache *cache)
{
    return cache->created_boot_ns;
}

struct root_folder *module_cache_root(struct module_cache *cache, pid_t tid)
{
    return root_list_find(&cache->roots, tid);
}

void module_cache_watch(struct module_cache *cache, struct runtime *runtime)
{
    if (!cache->watch)
        cache->watch = runtime_watch_new();
    runtime_watch_add(cache->watch, runtime);
}

struct note_queue *module_cache_notes(const struct module_cache *cache)
{
    return cache->notes;
}

bool mapping_is_anonymous(const struct mapped_file *file)
{
    static const char *const prefixes[] = {
        "//anon", "/dev/zero", "/anon_hugepage", "/memfd:", "/SYSV", "[heap]", "[stack", "[anon"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(file->path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return !*file->path;
}

bool mapping_has_file(const struct mapped_file *file)
{
    return file->inode && file->path[0] == '/' && !mapping_is_anonymous(file);
}

static int by_latest_use(const void *left, const void *right)
{
    const struct cached *a = left, *b = right;
    return ORDER(b->used_at, a->used_at) ?: ORDER(a->inode, b->inode);
}

/* The modules that were unwound through last keep their symbols and CFI. */
static void trim(struct module_cache *cache)
{
    const struct module *largest = NULL;
    cache->trim_count++;
    vec_each (cached, &cache->files) {
        if (cached->module->cfi && cfi_was_used(cached->module->cfi))
            cached->used_at = cache->trim_count;
        if (!largest || module_memory(cached->module) > module_memory(largest))
            largest = cached->module;
    }
    vec_sort(&cache->files, by_latest_use);
    size_t total = 0;
    vec_each (cached, &cache->files) {
        total += cached->module == largest ? 0 : module_memory(cached->module);
        module_set_over_budget(cached->module, total > MEMORY_BUDGET && cached->module != largest);
    }
}

static struct module *open_module(const struct module_cache *cache, pid_t tid,
                                  struct root_folder *root, const struct mapped_file *file,
                                  int *shortage)
{
    struct module *trampolines = trampoline_map_open(file);
    if (trampolines)
        return trampolines;
    int fd = mapped_file_open(file, tid, root, &cache->roots, shortage);
    struct module *module = module_new(file->path, fd < 0 ? memory_image_open(tid, file) : fd);
    module->is_from_memory = fd < 0 && module->fd >= 0;
    module->root = root_folder_retain(root);
    if (path_has_suffix(file->path, DELETED))
        module->path[strlen(file->path) - strlen(DELETED)] = '\0';
    return module;
}

/* Nothing keeps the inode of a module from memory from going to another file. */
static bool still_stands_for(const struct module *module, pid_t tid, const struct mapped_file *file)
{
    return module_file_is_unchanged(module) &&
           (!module->is_from_memory || memory_image_matches(module->fd, tid, file));
}

struct module *module_cache_find(struct module_cache *cache, pid_t tid, struct root_folder *root,
                                 const struct mapped_file *file)
{
    if (strcmp(file->path, "[vdso]") == 0 && file->start > UINT32_MAX)
        return cache->vdso;
    if (!file->inode)
        return cache->anonymous;
    vec_each (cached, &cache->files) {
        if (cached->inode == file->inode && cached->device == file->device &&
            still_stands_for(cached->module, tid, file)) {
            cached->idle = false;
            return cached->module;
        }
    }
    if (++cache->opened_count % OPENED_BETWEEN_TRIMS == 0)
        trim(cache);
    struct cached opened = {.device = file->device, .inode = file->inode};
    opened.module = open_module(cache, tid, root, file, &opened.shortage);
    vec_push(&cache->files, opened);
    return opened.module;
}

const char *module_cache_why_unopened(const struct module_cache *cache, const struct module *module)
{
    vec_each (cached, &cache->files)
        if (cached->module == module && cached->shortage)
            return cached->shortage == EMFILE
                       ? "Rearview has too many open files, so raise its limit (ulimit -n)"
                       : "the system has too many open files (fs.file-max)";
    return "root can read a file that is deleted or private";
}

struct module *module_cache_get(struct module_cache *cache, pid_t pid,
                                const struct mapped_file *file)
{
    return module_cache_find(cache, pid, module_cache_root(cache, pid), file);
}

void module_cache_sweep(struct module_cache *cache)
{
    size_t kept = 0;
    vec_each (cached, &cache->files) {
        bool idle = cached->module->references == 1;
        if (idle && cached->idle) {
            module_release(cached->module);
        } else {
            cached->idle = idle;
            cache->files.items[kept++] = *cached;
        }
    }
    cache->files.count = kept;
    trim(cache);
    root_list_sweep(&cache->roots);
}
