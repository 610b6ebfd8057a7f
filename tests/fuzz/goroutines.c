/* A Go process's memory from MEMORY_AT on, which begins with its variables. The reader takes a
 * thread's id, so that memory is mapped into this process. */
#include "targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"
#include "code/runtimes/go/goroutine.h"

#define MEMORY_AT 0x20000000
#define MEMORY_SIZE (64 * KIB)
#define VARIABLES_SIZE 64
#define MOST_LISTED 8

static void read_one(pid_t tid, uint64_t g)
{
    struct goroutine_state state = goroutine_read(tid, g);
    if (state.status == GOROUTINE_UNKNOWN || state.status == GOROUTINE_ENDED)
        return;
    require(state.id);
    require(goroutine_thread(tid, &state) <= 1 << 22);
    if (state.status == GOROUTINE_RUNNING)
        return;
    require(state.sp > state.stack_low);
    require(goroutine_stood_still(&state, &state) == (state.status != GOROUTINE_IN_SYSCALL));
    struct goroutine_copy copy;
    if (!goroutine_copy_stack(tid, g, &state, &copy))
        return;
    require(copy.stack.address == state.sp && copy.stack.size <= 256 * KIB);
    require(!copy.stack.size || state.sp + copy.stack.size <= state.stack_top + 8);
    goroutine_copy_free(&copy);
}

void fuzz_goroutines(struct cursor input)
{
    uint8_t *memory = mmap((void *)MEMORY_AT, MEMORY_SIZE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    require(memory == (void *)MEMORY_AT);
    if (input.left)
        memcpy(memory, input.at, MIN(input.left, MEMORY_SIZE));
    pid_t tid = getpid();
    /* The list can change after it has been found. */
    uint64_t list =
        goroutines_find(tid, (struct code_range){MEMORY_AT, VARIABLES_SIZE}) ?: MEMORY_AT;
    require(list - MEMORY_AT < VARIABLES_SIZE);
    for (size_t first = 0; first <= MOST_LISTED; first += MOST_LISTED) {
        uint64_t gs[MOST_LISTED];
        size_t count = goroutines_list(tid, list, first, gs, MOST_LISTED);
        require(count <= MOST_LISTED);
        for (size_t i = 0; i < count; i++)
            read_one(tid, gs[i]);
    }
    munmap(memory, MEMORY_SIZE);
}
