/* What /proc says about processes. A process can vanish at any moment, which is never an error. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vec.h"

#define TASK_NAME_SIZE 16
#define MAX_CPUS 8192

struct pid_list {
    pid_t *items;
    size_t count, capacity;
};

bool pid_list_has(const struct pid_list *list, pid_t pid);
void pid_list_sort(struct pid_list *list);

/* Appends CPUs as the kernel and taskset write them: 0-3,8. False if that is not the form. */
bool cpu_list_parse(const char *text, struct pid_list *cpus);

/* Each appends to the list. */
void procfs_processes(struct pid_list *list);
void procfs_threads(pid_t pid, struct pid_list *list);

/* Appends the descendants of those in the list, except the calling process and those below it. */
void procfs_add_descendants(struct pid_list *list);

struct procfs_task {
    char name[TASK_NAME_SIZE];
    char state; /* The letter that ps shows. */
    pid_t parent;
    uint32_t cpu; /* Where it ran last. */
};

bool procfs_task(pid_t pid, pid_t tid, struct procfs_task *task);

/* A numeric field of the status file, such as "Tgid" or "Uid"; -1 if it cannot be read. */
long procfs_status_number(pid_t pid, const char *field);

/* An executable mapping, in the terms of both the maps file and perf's records. */
struct mapped_file {
    uint64_t start, size, file_offset;
    uint64_t device, inode;
    const char *path;
};

void procfs_mappings(pid_t pid, void (*visit)(void *context, const struct mapped_file *file),
                     void *context);

/* An entry of the auxiliary vector, such as AT_BASE; 0 if there is none. */
uint64_t procfs_auxv(pid_t pid, uint64_t type);

/* The stack pointer and program counter of a thread that is blocked. Fails with EAGAIN if it is
 * not, with ENODATA if it has no user stack, as io_uring's threads do not, and with EACCES or EPERM
 * if ptrace's rules forbid the look. */
int procfs_blocked_at(pid_t pid, pid_t tid, uint64_t *sp, uint64_t *pc);

/* Reads as much as is mapped from `address` on, up to 124 KiB. Returns the size, or -1. */
ssize_t procfs_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size);
