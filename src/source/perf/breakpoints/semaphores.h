/* Raises the semaphores of USDT probes, for --enable-probes, and lowers them again at the end. That
 * writes to the target, and only ever to writable memory of the probe's own file. All zeros is an
 * empty set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vec.h"
#include "event/notes.h"

struct semaphore {
    pid_t pid;
    uint64_t address;
    char *path;
    unsigned attempts_left; /* A library's data is mapped only after its code. */
    bool is_ours;           /* It is raised because of us. */
};

struct semaphores {
    VEC(struct semaphore) all;
};

void semaphores_add(struct semaphores *semaphores, pid_t pid, uint64_t address, const char *path);
void semaphores_inherit(struct semaphores *semaphores, pid_t parent, pid_t child);

/* For a process that has ended or has a new program. */
void semaphores_forget(struct semaphores *semaphores, pid_t pid);

/* Tries those that are not raised yet. */
void semaphores_raise(struct semaphores *semaphores, struct note_sink notes);

void semaphores_free(struct semaphores *semaphores);
