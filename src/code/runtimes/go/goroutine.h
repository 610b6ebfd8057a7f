/* Reads goroutines out of a live process. The runtime's struct g changes between releases, so its
 * fields are found by their values, and one that does not fit is not read at all. */
#pragma once

#include "code/stack.h"

/* The register in which Go's functions keep the address of their g. */
#define GO_G_REGISTER (ARCH_NATIVE->elf_machine == EM_X86_64 ? 14 : 28)

enum goroutine_status {
    GOROUTINE_UNKNOWN, /* It cannot be read, or is in the middle of a change. */
    GOROUTINE_RUNNING,
    GOROUTINE_IN_SYSCALL, /* Or in C. */
    GOROUTINE_PARKED,
    GOROUTINE_RUNNABLE,
    GOROUTINE_ENDED, /* Its g waits to be used again. */
};

struct goroutine_state {
    enum goroutine_status status;
    uint64_t id;
    uint64_t stack_low, stack_top; /* The top is the CFA of its first function. */
    uint64_t m;                    /* Its thread's struct, if it has a thread. */
    uint64_t sp, pc;               /* Where it stands, unless it is running. */
    uint64_t turn;                 /* Changes each time that it stops running. It wraps at 256. */
};

/* `tid` is any thread of the process, and `address` is that of the goroutine's g. */
struct goroutine_state goroutine_read(pid_t tid, uint64_t address);

/* Whether it has not run between the two readings. The collector may have moved its stack. */
bool goroutine_stood_still(const struct goroutine_state *before,
                           const struct goroutine_state *after);

/* Its thread's id in the process's own PID namespace, or 0. */
uint32_t goroutine_thread(pid_t tid, const struct goroutine_state *state);

struct goroutine_copy {
    struct regs regs;
    struct stack_copy stack;
};

/* For one that is not running. False, with nothing to free, if it moved on meanwhile. */
bool goroutine_copy_stack(pid_t tid, uint64_t g, const struct goroutine_state *state,
                          struct goroutine_copy *copy);

static inline void goroutine_copy_free(struct goroutine_copy *copy)
{
    free((void *)copy->stack.bytes);
}

/* The address of the runtime's list of all goroutines, which is among these variables; or 0. */
uint64_t goroutines_find(pid_t tid, struct code_range variables);

/* Reads up to `most` addresses from that list, from the index `first` on. Returns how many. */
size_t goroutines_list(pid_t tid, uint64_t list, size_t first, uint64_t *gs, size_t most);
