#include "source/perf/breakpoints/semaphores.h"

#include <sys/uio.h>

#include "base/procfs.h"

#define MOST_ATTEMPTS 100

void semaphores_add(struct semaphores *semaphores, pid_t pid, uint64_t address, const char *path)
{
    vec_each (known, &semaphores->all) {
        if (known->pid == pid && known->address == address && strcmp(known->path, path) == 0) {
            known->attempts_left = MOST_ATTEMPTS;
            return;
        }
    }
    vec_push(&semaphores->all,
             (struct semaphore){pid, address, must_strdup(path), MOST_ATTEMPTS, false});
}

void semaphores_inherit(struct semaphores *semaphores, pid_t parent, pid_t child)
{
    for (size_t i = 0, count = semaphores->all.count; i < count; i++) {
        struct semaphore own = semaphores->all.items[i];
        if (own.pid == parent)
            vec_push(&semaphores->all, (struct semaphore){child, own.address, must_strdup(own.path),
                                                          MOST_ATTEMPTS, own.is_ours});
    }
}

void semaphores_forget(struct semaphores *semaphores, pid_t pid)
{
    for (size_t i = semaphores->all.count; i--;) {
        if (semaphores->all.items[i].pid != pid)
            continue;
        free(semaphores->all.items[i].path);
        vec_remove(&semaphores->all, i, 1);
    }
}

struct search {
    const struct semaphore *semaphore;
    bool is_mapped;
};

/* The path of a deleted file has a suffix. */
static void check_mapping(void *context, const struct mapped_file *file)
{
    struct search *search = context;
    const char *path = search->semaphore->path;
    search->is_mapped |= search->semaphore->address - file->start < file->size &&
                         strncmp(file->path, path, strlen(path)) == 0;
}

/* The process may have unloaded the file, or have another program, since its last record. */
static bool read_count(const struct semaphore *semaphore, uint16_t *count)
{
    struct search search = {semaphore, false};
    procfs_all_mappings(semaphore->pid, check_mapping, &search);
    return search.is_mapped && procfs_read_memory(semaphore->pid, semaphore->address, count,
                                                  sizeof *count) == sizeof *count;
}

static bool write_count(const struct semaphore *semaphore, uint16_t count)
{
    return process_vm_writev(semaphore->pid, &(struct iovec){&count, sizeof count}, 1,
                             &(struct iovec){(void *)(uintptr_t)semaphore->address, sizeof count},
                             1, 0) == sizeof count;
}

void semaphores_raise(struct semaphores *semaphores, struct note_sink notes)
{
    vec_each (semaphore, &semaphores->all) {
        if (!semaphore->attempts_left)
            continue;
        /* A child may have been forked before or after its parent's was raised. */
        uint16_t count;
        if (read_count(semaphore, &count) &&
            ((semaphore->is_ours && count) || write_count(semaphore, count + 1))) {
            semaphore->is_ours = true;
            semaphore->attempts_left = 0;
        } else if (!--semaphore->attempts_left) {
            note_send(notes,
                      "cannot enable a probe in %s, because the target's memory may not be "
                      "written; launch the program with Rearview, or run as root",
                      semaphore->path);
        }
    }
}

void semaphores_free(struct semaphores *semaphores)
{
    vec_each (semaphore, &semaphores->all) {
        uint16_t count;
        if (semaphore->is_ours && read_count(semaphore, &count) && count)
            write_count(semaphore, count - 1);
        free(semaphore->path);
    }
    vec_free(&semaphores->all);
}
