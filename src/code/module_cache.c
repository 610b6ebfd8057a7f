#include "code/module_cache.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"

#define DELETED " (deleted)"

struct cached {
    struct module *module;
    uint64_t device, inode;
    struct stat status; /* To notice a file rewritten in place. */
    bool idle;
};

struct module_cache {
    VEC(struct cached) files;
    struct module *anonymous, *vdso;
};

static void copy_own_vdso(void *context, const struct mapped_file *file)
{
    if (file->start == getauxval(AT_SYSINFO_EHDR))
        file_write_all(*(int *)context, (const void *)(uintptr_t)file->start, file->size);
}

struct module_cache *module_cache_new(void)
{
    struct module_cache *cache = must_calloc(1, sizeof *cache);
    cache->anonymous = module_new("[anonymous]", -1);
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
    module_release(cache->anonymous);
    module_release(cache->vdso);
    free(cache);
}

/* Only inodes are compared: on btrfs a mapping's device is not the one that stat() gives. */
static int open_if_mapped(char *path, const struct mapped_file *file)
{
    int fd = file_open_regular(path);
    free(path);
    struct stat status;
    if (fd < 0 || (fstat(fd, &status) == 0 && status.st_ino == file->inode))
        return fd;
    close(fd);
    return -1;
}

/* On an overlay even the inodes can differ, so there a name that still stands is trusted. */
static int open_on_overlay(pid_t pid, const struct mapped_file *file)
{
    char *path = must_format("/proc/%d/root%s", pid, file->path);
    struct statfs system;
    bool is_overlay = statfs(path, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
    int fd = is_overlay ? file_open_regular(path) : -1;
    free(path);
    return fd;
}

static int open_mapped(pid_t pid, const struct mapped_file *file)
{
    int fd = open_if_mapped(must_format("/proc/%d/root%s", pid, file->path), file);
    if (fd < 0) /* The process may be gone already. */
        fd = open_if_mapped(must_strdup(file->path), file);
    if (fd < 0) /* The file may be gone; root can still reach it. */
        fd = open_if_mapped(must_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, file->start,
                                        file->start + file->size),
                            file);
    if (fd < 0)
        fd = open_if_mapped(must_format("/proc/%d/exe", pid), file);
    return fd < 0 ? open_on_overlay(pid, file) : fd;
}

static bool is_unchanged(const struct cached *cached)
{
    struct stat now;
    return fstat(cached->module->fd, &now) == 0 && now.st_size == cached->status.st_size &&
           memcmp(&now.st_mtim, &cached->status.st_mtim, sizeof now.st_mtim) == 0;
}

bool mapping_has_file(const struct mapped_file *file)
{
    return file->inode && file->path[0] == '/' && strncmp(file->path, "/memfd:", 7) != 0 &&
           strncmp(file->path, "/dev/zero", 9) != 0;
}

struct module *module_cache_get(struct module_cache *cache, pid_t pid,
                                const struct mapped_file *file)
{
    if (strcmp(file->path, "[vdso]") == 0 && file->start > UINT32_MAX)
        return cache->vdso;
    if (!file->inode)
        return cache->anonymous;
    vec_each (cached, &cache->files) {
        if (cached->inode == file->inode && cached->device == file->device &&
            is_unchanged(cached)) {
            cached->idle = false;
            return cached->module;
        }
    }
    struct cached cached = {.module = module_new(file->path, open_mapped(pid, file)),
                            .device = file->device,
                            .inode = file->inode};
    if (path_has_suffix(file->path, DELETED))
        cached.module->path[strlen(file->path) - strlen(DELETED)] = '\0';
    fstat(cached.module->fd, &cached.status);
    vec_push(&cache->files, cached);
    return cached.module;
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
}
