/* The one reader of what /proc says about processes and threads. Nothing here disturbs them. A
 * process can vanish at any moment: a list is then empty, and a read returns false. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vec.h"

#define TASK_NAME_SIZE 16
#define MAX_CPUS 8192

NAMED_VEC(pid_list, pid_t);

bool pid_list_has(const struct pid_list *list, pid_t pid);
void pid_list_sort(struct pid_list *list);

/* Appends CPUs as the kernel and taskset write them: 0-3,8. False if that is not the form. */
bool cpu_list_parse(const char *text, struct pid_list *cpus);

/* Each appends to the list. */
void procfs_descriptors(pid_t tid, struct pid_list *fds);
void procfs_processes(struct pid_list *list);
void procfs_threads(pid_t pid, struct pid_list *list);

/* Appends the descendants of those in the list, except the calling process and those below it. */
void procfs_add_descendants(struct pid_list *list);

/* Appends the processes that one thread has started. Only some kernels list them. */
void procfs_children(pid_t pid, pid_t tid, struct pid_list *list);
bool procfs_lists_children(void);

/* From the stat file. */
struct procfs_task {
    char name[TASK_NAME_SIZE];
    char state; /* The letter that ps shows. */
    pid_t parent;
    uint32_t cpu;          /* Where it ran last. */
    uint64_t cpu_ns;       /* Includes the children that its process has waited for. */
    uint64_t born_boot_ns; /* On CLOCK_BOOTTIME. */
    uint64_t thread_count; /* Of its process. */
    uint64_t size;         /* Of its address space. */
    uint64_t image;        /* A hash that changes at exec; or 0 if it has no program just now. */
    bool is_exiting;       /* It has begun to exit, or is a zombie. */
    int wait_status;       /* As wait() will give it, if it is exiting and ptrace's rules allow. */
};

/* With `tid` 0, `cpu_ns` is that of the whole process, its ended threads included. */
bool procfs_task(pid_t pid, pid_t tid, struct procfs_task *task);

/* False for a zombie too. */
bool procfs_live_task(pid_t pid, pid_t tid, struct procfs_task *task);

struct procfs_status {
    char text[16384];
};

bool procfs_status(pid_t tid, struct procfs_status *status);

/* Reads the numbers of a field such as "Uid", up to `most`, and returns how many it read. */
size_t procfs_status_list(const struct procfs_status *status, const char *field, int base,
                          uint64_t *numbers, size_t most);

/* Reads the file for the first number of one field. Returns -1 if it is not there. */
long procfs_status_number(pid_t tid, const char *field);

/* The thread's process, or -1. */
static inline pid_t procfs_process_of(pid_t tid)
{
    return (pid_t)procfs_status_number(tid, "Tgid");
}

/* False for a kernel thread, and for a thread that is late in its exit. */
static inline bool procfs_has_memory(pid_t tid)
{
    return procfs_status_number(tid, "VmSize") >= 0;
}

/* The id in the innermost PID namespace, from the field "NSpid" or "NStgid"; 0 if it is absent.
 * `is_nested`, unless NULL, says whether that namespace is another than ours. */
pid_t procfs_inner_id(const struct procfs_status *status, const char *field, bool *is_nested);

/* The scheduler's counters. It adds to a time when the thread leaves that state, and to the running
 * time also at its own tick. All zeros where the kernel keeps none. */
struct schedstat {
    uint64_t running_ns, waiting_ns;
    uint64_t timeslices; /* How often it has been put on a CPU. */
};

struct schedstat procfs_schedstat(pid_t pid, pid_t tid);

/* A mapping, in the terms of both the maps file and perf's records. */
struct mapped_file {
    uint64_t start, size, file_offset;
    uint64_t device, inode;
    const char *path; /* Lasts only for the visit. */
    bool is_shared;   /* Only the maps file says. */
};

typedef void mapping_visitor(void *context, const struct mapped_file *file);

/* The first visits the executable mappings, and the second every one. Each returns false if the
 * list could not be read to its end. */
bool procfs_mappings(pid_t tid, mapping_visitor *visit, void *context);
bool procfs_all_mappings(pid_t tid, mapping_visitor *visit, void *context);

/* An entry of the auxiliary vector, such as AT_BASE; 0 if there is none. */
uint64_t procfs_auxv(pid_t pid, uint64_t type);

/* The arguments, each ended by a NUL, as far as they fit. Returns their size, or -1. */
ssize_t procfs_command_line(pid_t pid, char *words, size_t size);

/* The thread's cgroup in the hierarchy that has the controller, or else in the unified one. The
 * controller may be NULL. The caller frees the path, which is NULL if there is none. */
char *procfs_cgroup(pid_t tid, const char *controller);

/* Where a thread is blocked. */
struct procfs_syscall {
    long number; /* -1 outside any system call, as in a page fault. */
    uint64_t args[6];
    uint64_t sp, pc;
};

/* Fails with EAGAIN if the thread is running; with ENODATA if it has no user stack, as io_uring's
 * threads do not; and with EACCES or EPERM if ptrace's rules forbid it. */
int procfs_syscall(pid_t pid, pid_t tid, struct procfs_syscall *call);

/* The kernel function that a thread is blocked in. False if the kernel does not say. */
bool procfs_wait_channel(pid_t pid, pid_t tid, char *name, size_t size);

/* Reads as much as is mapped from `address` on. Returns the size, or -1. */
ssize_t procfs_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size);
