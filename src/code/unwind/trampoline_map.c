#include "code/unwind/trampoline_map.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "code/patch_plan.h"

#define PLAN_PATH "/memfd:" PLAN_MEMFD_NAME

struct trampoline_map {
    struct plan_header header;
    struct plan_origin *origins, *islands;
};

/* Only a plan of our own making is found, so its contents can be trusted. */
static int open_own(const struct mapped_file *file)
{
    DIR *folder = opendir("/proc/self/fd");
    int fd = -1;
    for (const struct dirent *entry; folder && fd < 0 && (entry = readdir(folder));) {
        struct stat status;
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 &&
            status.st_ino == file->inode && status.st_dev == file->device)
            fd = openat(dirfd(folder), entry->d_name, O_RDONLY | O_CLOEXEC);
    }
    if (folder)
        closedir(folder);
    return fd;
}

static struct plan_origin *read_origins(int fd, struct plan_table *table)
{
    struct plan_origin *origins = must_calloc(table->count + 1, sizeof *origins);
    size_t size = table->count * sizeof *origins;
    if (pread(fd, origins, size, table->offset) != (ssize_t)size)
        table->count = 0;
    return origins;
}

struct module *trampoline_map_open(const struct mapped_file *file)
{
    int fd = strncmp(file->path, PLAN_PATH, strlen(PLAN_PATH)) == 0 ? open_own(file) : -1;
    if (fd < 0)
        return NULL;
    struct plan_header header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header || header.magic != PLAN_MAGIC) {
        close(fd);
        return NULL;
    }
    struct module *module = module_new("[trampolines]", fd);
    struct trampoline_map *trampolines = module->trampolines = must_calloc(1, sizeof *trampolines);
    trampolines->header = header;
    trampolines->origins = read_origins(fd, &trampolines->header.origins);
    trampolines->islands = read_origins(fd, &trampolines->header.islands);
    return module;
}

void trampoline_map_free(struct trampoline_map *trampolines)
{
    if (!trampolines)
        return;
    free(trampolines->origins);
    free(trampolines->islands);
    free(trampolines);
}

static bool is_for(const struct trampoline_map *trampolines, const struct module *module)
{
    return trampolines && trampolines->header.file_size == module->file_size &&
           trampolines->header.file_time == module->file_time.tv_sec &&
           trampolines->header.file_nsec == module->file_time.tv_nsec;
}

static bool leave_trampoline(const struct address_space *space, const struct mapping **mapping,
                             uint64_t *pc, uint64_t *sp)
{
    const struct trampoline_map *trampolines = (*mapping)->module->trampolines;
    const struct plan_origin *origin = plan_origin_find(
        trampolines->origins, trampolines->header.origins.count, *pc - (*mapping)->bias);
    vec_each (original, space) {
        if (origin && is_for(trampolines, original->module)) {
            *mapping = original;
            *pc = original->bias + origin->address;
            *sp += origin->pushed;
            return true;
        }
    }
    return false;
}

static bool leave_island(const struct address_space *space, const struct mapping *mapping,
                         uint64_t *pc)
{
    vec_each (plan, space) {
        const struct trampoline_map *trampolines = plan->module->trampolines;
        if (!is_for(trampolines, mapping->module))
            continue;
        const struct plan_origin *island = plan_origin_find(
            trampolines->islands, trampolines->header.islands.count, *pc - mapping->bias);
        if (island && island->at == *pc - mapping->bias) {
            *pc = mapping->bias + island->address;
            return true;
        }
    }
    return false;
}

bool trampoline_map_undo(const struct address_space *space, const struct mapping **mapping,
                         uint64_t *pc, uint64_t *sp)
{
    return (*mapping)->module->trampolines ? leave_trampoline(space, mapping, pc, sp)
                                           : leave_island(space, *mapping, pc);
}
