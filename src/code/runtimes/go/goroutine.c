#include "code/runtimes/go/goroutine.h"

#include "base/units.h"

#define LARGEST_STACK_COPY (256 * KIB)
#define LARGEST_VARIABLES (16 * MIB)
#define MOST_GOROUTINES (1 << 24)
#define MOST_LISTS_TRIED 20000
#define LARGEST_TID (1 << 22)

/* The words of runtime.g. After `sched` come syscallsp, syscallpc, perhaps syscallbp, and stktopsp,
 * whose place depends on the release. The last four count from there. */
enum {
    STACK_LO = 0,
    STACK_HI = 1,
    M = 6,
    SCHED_SP = 7,
    SCHED_PC = 8,
    SCHED_G = 9,
    FIRST_SYSCALL_SP = 13,
    FIRST_STACK_TOP = 16,
    LAST_STACK_TOP = 17,
    WORD_COUNT = 25,

    STATUS = 2,
    ID = 3,
    TRACKING = 7, /* Flags that change only while it runs, and trackingSeq. */
};

/* The bytes that a new goroutine leaves free at the top of its stack, on either processor. */
#define LARGEST_TOP_GAP 48

/* The words of runtime.m, either of which may be procid. */
enum { FIRST_PROCID = 8, LAST_PROCID = 9 };

enum {
    G_RUNNABLE = 1,
    G_RUNNING,
    G_SYSCALL,
    G_WAITING,
    G_DEAD = 6,
    G_PREEMPTED = 9,
    G_SCAN = 0x1000
};

static bool read_words(pid_t tid, uint64_t address, uint64_t *words, size_t count)
{
    return procfs_read_memory(tid, address, words, count * 8) == (ssize_t)(count * 8);
}

/* A goroutine that works for the collector counts as waiting, but keeps its thread. */
static enum goroutine_status status_of(uint32_t status, bool has_thread)
{
    switch (status & ~(uint32_t)G_SCAN) {
    case G_RUNNING:
        return GOROUTINE_RUNNING;
    case G_SYSCALL:
        return GOROUTINE_IN_SYSCALL;
    case G_WAITING:
        return has_thread ? GOROUTINE_RUNNING : GOROUTINE_PARKED;
    case G_RUNNABLE:
    case G_PREEMPTED:
        return GOROUTINE_RUNNABLE;
    default:
        return GOROUTINE_UNKNOWN;
    }
}

static bool is_in_stack(const uint64_t *g, uint64_t address)
{
    return address > g[STACK_LO] && address <= g[STACK_HI];
}

/* An ended goroutine may have given up its stack, and then nothing marks its layout. */
struct goroutine_state goroutine_read(pid_t tid, uint64_t address)
{
    uint64_t g[WORD_COUNT];
    if (!read_words(tid, address, g, WORD_COUNT) || g[SCHED_G] != address)
        return (struct goroutine_state){0};
    const uint64_t *top = g + FIRST_STACK_TOP;
    while (top <= g + LAST_STACK_TOP && g[STACK_HI] - *top - 1 >= LARGEST_TOP_GAP)
        top++;
    bool has_top = top <= g + LAST_STACK_TOP;
    if (!g[STACK_HI] || (has_top && ((uint32_t)top[STATUS] & ~(uint32_t)G_SCAN) == G_DEAD))
        return (struct goroutine_state){.status = GOROUTINE_ENDED};
    if (!has_top || !top[ID] || top[ID] >> 63)
        return (struct goroutine_state){0};
    struct goroutine_state state = {status_of((uint32_t)top[STATUS], g[M]),
                                    top[ID],
                                    g[STACK_LO],
                                    *top,
                                    g[M],
                                    g[SCHED_SP],
                                    g[SCHED_PC],
                                    top[TRACKING]};
    if (state.status == GOROUTINE_IN_SYSCALL) {
        const uint64_t *call = g + FIRST_SYSCALL_SP + is_in_stack(g, g[FIRST_SYSCALL_SP + 1]);
        state.sp = call[0];
        state.pc = call[1];
    }
    if (state.status != GOROUTINE_RUNNING && !is_in_stack(g, state.sp))
        state.status = GOROUTINE_UNKNOWN;
    return state;
}

static bool is_at_same_place(const struct goroutine_state *a, const struct goroutine_state *b)
{
    return a->id == b->id && a->turn == b->turn && a->pc == b->pc &&
           a->stack_top - a->sp == b->stack_top - b->sp;
}

static bool has_no_thread(const struct goroutine_state *state)
{
    return state->status == GOROUTINE_PARKED || state->status == GOROUTINE_RUNNABLE;
}

bool goroutine_stood_still(const struct goroutine_state *before,
                           const struct goroutine_state *after)
{
    return has_no_thread(before) && has_no_thread(after) && is_at_same_place(before, after);
}

/* The other of the two words is zero, or a pointer. */
uint32_t goroutine_thread(pid_t tid, const struct goroutine_state *state)
{
    uint64_t m[LAST_PROCID + 1];
    if (!state->m || !read_words(tid, state->m, m, COUNT_OF(m)))
        return 0;
    uint64_t id = m[FIRST_PROCID] ?: m[LAST_PROCID];
    return id <= LARGEST_TID ? (uint32_t)id : 0;
}

bool goroutine_copy_stack(pid_t tid, uint64_t g, const struct goroutine_state *state,
                          struct goroutine_copy *copy)
{
    size_t size = MIN(minus(state->stack_top + 8, state->sp), LARGEST_STACK_COPY);
    uint8_t *bytes = must_realloc(NULL, size + 1, 1);
    bool is_read = procfs_read_memory(tid, state->sp, bytes, size) == (ssize_t)size;
    struct goroutine_state after = goroutine_read(tid, g);
    if (!is_read || after.status != state->status || after.sp != state->sp ||
        !is_at_same_place(state, &after)) {
        free(bytes);
        return false;
    }
    *copy = (struct goroutine_copy){.stack = {.address = state->sp, .bytes = bytes, .size = size}};
    regs_set(&copy->regs, ARCH_NATIVE->sp, state->sp);
    regs_set(&copy->regs, ARCH_NATIVE->pc, state->pc);
    return true;
}

/* A stripped program does not name runtime.allgs, but has no other global slice of goroutines. */
uint64_t goroutines_find(pid_t tid, struct code_range variables)
{
    size_t count = MIN(variables.size, LARGEST_VARIABLES) / 8, tried = 0;
    uint64_t *words = must_calloc(count + 1, sizeof *words), found = 0;
    count = read_words(tid, variables.start, words, count) ? count : 0;
    for (size_t i = 0; i + 2 < count && !found && tried < MOST_LISTS_TRIED; i++) {
        uint64_t items = words[i], length = words[i + 1], capacity = words[i + 2], gs[2];
        if (items < MOST_GOROUTINES || length < 2 || length > capacity ||
            capacity > MOST_GOROUTINES)
            continue;
        tried++;
        if (read_words(tid, items, gs, 2) && goroutine_read(tid, gs[0]).status &&
            goroutine_read(tid, gs[1]).status)
            found = variables.start + i * 8;
    }
    free(words);
    return found;
}

size_t goroutines_list(pid_t tid, uint64_t list, size_t first, uint64_t *gs, size_t most)
{
    uint64_t slice[2];
    if (!read_words(tid, list, slice, 2))
        return 0;
    size_t count = MIN(minus(MIN(slice[1], MOST_GOROUTINES), first), most);
    return read_words(tid, slice[0] + first * 8, gs, count) ? count : 0;
}
