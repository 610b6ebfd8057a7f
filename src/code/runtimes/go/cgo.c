#include "code/runtimes/go/cgo.h"

#include "base/units.h"
#include "code/runtimes/go/goroutine.h"

#define MOST_THREADS 1024

/* This much of runtime.m holds ncgocall, which counts the thread's calls of C, in every release. */
#define M_SIZE 512

/* Between the two stack pointers that the runtime saves for one call lies only a return address or
 * a frame record, and the top is reckoned a little differently. */
#define DEPTH_SLACK 96

/* A thread has been in one call of C since then. */
struct cgo_call {
    uint8_t m[M_SIZE];
    uint64_t since_ns;
};

void cgo_calls_init(struct cgo_calls *calls, clockid_t clock)
{
    *calls = (struct cgo_calls){PTHREAD_MUTEX_INITIALIZER, clock, {0}};
}

void cgo_calls_free(struct cgo_calls *calls)
{
    map_free_objects(&calls->by_thread);
}

/* asmcgocall keeps the goroutine and the depth of its stack in two of its lowest words. Which ones
 * depends on the release and the processor. Gives 0 unless that goroutine is in C at that depth. */
static uint64_t find_goroutine(const struct stack_capture *capture, uint64_t sp,
                               struct goroutine_state *state)
{
    static const struct {
        uint8_t g, depth;
    } places[] = {{8, 0}, {48, 40}, {0, 8}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        uint64_t g, depth;
        if (!stack_copy_read(capture->copy, sp + places[i].g, &g) ||
            !stack_copy_read(capture->copy, sp + places[i].depth, &depth) || !depth || depth >= g)
            continue;
        *state = goroutine_read(capture->tid, g);
        if (state->status == GOROUTINE_IN_SYSCALL &&
            depth - (state->stack_top - state->sp) <= DEPTH_SLACK)
            return g;
    }
    return 0;
}

/* Whether the thread has made no new call of C from before the sample until now. */
static bool is_same_call(struct cgo_calls *calls, const struct stack_capture *capture, uint64_t m)
{
    struct cgo_call now;
    if (procfs_read_memory(capture->tid, m, now.m, M_SIZE) != M_SIZE)
        return false;
    now.since_ns = clock_now_ns(calls->clock);
    pthread_mutex_lock(&calls->lock);
    if (calls->by_thread.count > MOST_THREADS)
        map_free_objects(&calls->by_thread);
    struct cgo_call *known = map_object(&calls->by_thread, (uint32_t)capture->tid, sizeof *known);
    if (memcmp(known->m, now.m, M_SIZE) != 0)
        *known = now;
    bool is_same = known->since_ns && known->since_ns < capture->time_ns;
    pthread_mutex_unlock(&calls->lock);
    return is_same;
}

void cgo_calls_continue(struct cgo_calls *calls, struct unwound_stack *stack)
{
    const struct stack_capture *capture = stack->capture;
    struct goroutine_state state;
    uint64_t g = stack->unwound_count > 1
                     ? find_goroutine(capture, vec_last(stack->frames)[-1].cfa, &state)
                     : 0;
    struct goroutine_copy copy;
    if (!g || !goroutine_copy_stack(capture->tid, g, &state, &copy))
        return;
    size_t known = stack->frames->count;
    if (capture->is_blocked || is_same_call(calls, capture, state.m))
        stack->complete =
            unwind(capture->arch, stack->space, &copy.regs, &copy.stack, stack->frames);
    if (!stack->complete)
        stack->frames->count = known;
    goroutine_copy_free(&copy);
}
