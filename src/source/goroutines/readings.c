#include "source/goroutines/state.h"

#include "code/runtimes/go/go.h"
#include "source/waits/blockers/thread_ids.h"

/* For each tick and process. A goroutine costs the recorder about 2 us, and its stack 10 us. */
#define MOST_FOLLOWED 64
#define MOST_SCANNED 32

/* The oldest calls are those that a report explains, so they need not wait for their turn. */
#define OLDEST_FOLLOWED 8

/* Most calls are over before their goroutine is first read. */
#define LATEST_FIRST_READ_NS (8 * MILLISECOND)

/* One that stays parked is read again after this part of the time that it has been so. */
#define PARKED_DIVISOR 64

/* Go counts a goroutine's turns in one byte, so a busy one can look the same after a long gap. Its
 * parks then last 1/256 of the gap on average, and it does not stay so for 1/16 of it. */
#define LONGEST_TRUSTED_GAP_NS (20 * MILLISECOND)
#define DOUBT_DIVISOR 16
#define DOUBT_READS 3

#define FIRST_RETRY_NS (20 * MILLISECOND)

static uint64_t limit_ns(const struct goroutine_calls *calls, size_t trigger)
{
    return triggers_limit_ns(calls->host->triggers, trigger);
}

static pid_t outer_tid(struct go_process *process, uint32_t inner)
{
    struct pid_list tids = {0};
    if (inner && !map_number(&process->outer_tids, inner))
        procfs_threads(process->pid, &tids);
    vec_each (tid, &tids) {
        uint32_t id = map_number(&process->inner_tids, (uint32_t)*tid) ? 0 : thread_inner_id(*tid);
        if (id) {
            map_set_number(&process->inner_tids, (uint32_t)*tid, id);
            map_set_number(&process->outer_tids, id, (uint32_t)*tid);
        }
    }
    vec_free(&tids);
    return (pid_t)map_number(&process->outer_tids, inner);
}

static struct raw_stack read_stack(const struct go_process *process, struct goroutine *goroutine)
{
    struct goroutine_copy copy;
    if (!goroutine_copy_stack(process->pid, goroutine->g, &goroutine->next.state, &copy))
        return (struct raw_stack){0};
    struct stack_capture capture = {
        .arch = ARCH_NATIVE, .tid = process->pid, .regs = &copy.regs, .copy = &copy.stack};
    struct raw_stack stack = stack_walk(&process->process->code, &capture, &goroutine->next.frames);
    goroutine_copy_free(&copy);
    return stack;
}

/* Whether the latest reading would be all that joins a call across the time since the last. */
static bool rests_on_stillness(const struct goroutine_calls *calls,
                               const struct go_process *process, const struct goroutine *goroutine)
{
    vec_each (call, &goroutine->calls)
        if (seen_since_ns(calls, process, call->function.trigger, call->function.call_point) >
            goroutine->read_ns)
            return true;
    const struct raw_stack *stack = &goroutine->next.stack;
    return !goroutine->calls.count && !goroutine->is_unwound &&
           (!stack->depth || stack_has_timed_function(process, stack));
}

static void update_doubt(const struct goroutine_calls *calls, const struct go_process *process,
                         struct goroutine *goroutine, bool is_still)
{
    struct doubt *doubt = &goroutine->doubt;
    uint64_t now_ns = goroutine->next.time.start_ns, gap_ns = now_ns - goroutine->read_ns;
    uint64_t still_ns = goroutine->read_ns - goroutine->still_since_ns;
    if (!is_still)
        doubt->reads_left = 0;
    else if (doubt->reads_left)
        doubt->reads_left -= doubt->reads_left > 1 || now_ns >= doubt->until_ns;
    else if (gap_ns > MAX(LONGEST_TRUSTED_GAP_NS, still_ns) &&
             rests_on_stillness(calls, process, goroutine))
        *doubt = (struct doubt){DOUBT_READS, .until_ns = now_ns + gap_ns / DOUBT_DIVISOR};
    doubt->read_ns = now_ns;
}

/* A scan reads the stack only of a goroutine that it has not met, or that seems to stay parked. */
static void read_goroutine(const struct goroutine_calls *calls, struct go_process *process,
                           struct goroutine *goroutine)
{
    clockid_t clock = calls->functions->tasks->clock;
    struct reading *next = &goroutine->next;
    next->time.start_ns = clock_now_ns(clock);
    next->state = goroutine_read(process->pid, goroutine->g);
    enum goroutine_status status = next->state.status;
    bool is_still = goroutine_stood_still(&goroutine->state, &next->state);
    bool has_calls = goroutine->calls.count;
    bool has_stack = status >= GOROUTINE_IN_SYSCALL && status <= GOROUTINE_RUNNABLE;
    next->stack = (struct raw_stack){0};
    if (has_stack && (is_still ? !goroutine->is_unwound : has_calls || !goroutine->read_ns))
        next->stack = read_stack(process, goroutine);
    next->tid = status == GOROUTINE_RUNNING || status == GOROUTINE_IN_SYSCALL
                    ? outer_tid(process, goroutine_thread(process->pid, &next->state))
                    : 0;
    update_doubt(calls, process, goroutine, is_still);
    next->time = goroutine->doubt.reads_left
                     ? (struct range){0}
                     : (struct range){next->time.start_ns, clock_now_ns(clock)};
    go_process_set_busy(process, goroutine);
}

static bool is_due(const struct goroutine_calls *calls, const struct goroutine *goroutine,
                   uint64_t now_ns)
{
    if (goroutine->doubt.reads_left)
        return minus(now_ns, goroutine->doubt.read_ns) >= MILLISECOND;
    if (!goroutine->calls.count || goroutine->next.time.end_ns)
        return false;
    const struct goroutine_call *oldest = goroutine->calls.items;
    uint64_t first_ns = MIN(limit_ns(calls, oldest->function.trigger) / 8, LATEST_FIRST_READ_NS);
    bool is_parked = goroutine->is_unwound && !whereabouts_thread(&goroutine->where);
    uint64_t pause_ns =
        is_parked ? (goroutine->read_ns - goroutine->still_since_ns) / PARKED_DIVISOR : 0;
    return minus(now_ns, oldest->first_ns) >= first_ns &&
           minus(now_ns, goroutine->read_ns) >= MAX(pause_ns, MILLISECOND);
}

static void follow_busy(const struct goroutine_calls *calls, struct go_process *process,
                        uint64_t now_ns)
{
    vec_first (goroutine, &process->busy, OLDEST_FOLLOWED)
        if (is_due(calls, *goroutine, now_ns))
            read_goroutine(calls, process, *goroutine);
    size_t left = MOST_FOLLOWED;
    for (size_t i = 0; i < process->busy.count && left; i++) {
        process->next_busy = (process->next_busy + 1) % process->busy.count;
        struct goroutine *goroutine = process->busy.items[process->next_busy];
        if (!is_due(calls, goroutine, now_ns))
            continue;
        read_goroutine(calls, process, goroutine);
        left--;
    }
}

/* A scan is wanted while entries go unseen, and once more for the calls that began meanwhile. */
static bool is_scan_due(const struct goroutine_calls *calls, const struct go_process *process,
                        uint64_t now_ns)
{
    vec_each (function, &process->functions)
        if (triggers_takes_samples(calls->host->triggers, function->trigger) &&
            process->scanned_ns <
                seen_since_ns(calls, process, function->trigger, function->call_point) &&
            now_ns - process->scanned_ns >= limit_ns(calls, function->trigger) / 8)
            return true;
    return false;
}

/* The list is empty until the runtime has started. */
static bool find_list(struct go_process *process, uint64_t now_ns)
{
    if (process->list || now_ns - process->list_sought_ns < process->list_retry_ns)
        return process->list;
    struct code_range variables = go_variables(process->module);
    variables.start += process->bias;
    process->list = goroutines_find(process->pid, variables);
    process->list_sought_ns = now_ns;
    process->list_retry_ns = process->list_retry_ns * 2 ?: FIRST_RETRY_NS;
    return process->list;
}

static void scan(const struct goroutine_calls *calls, struct go_process *process, uint64_t now_ns)
{
    if (!process->next_in_list) {
        if (!is_scan_due(calls, process, now_ns) || !find_list(process, now_ns))
            return;
        process->scan_began_ns = now_ns;
    }
    uint64_t gs[MOST_SCANNED];
    size_t count =
        goroutines_list(process->pid, process->list, process->next_in_list, gs, MOST_SCANNED);
    for (size_t i = 0; i < count; i++) {
        struct goroutine *goroutine = go_process_goroutine(process, gs[i]);
        if (goroutine && !goroutine->calls.count && !goroutine->next.time.end_ns &&
            !goroutine->doubt.reads_left)
            read_goroutine(calls, process, goroutine);
    }
    process->next_in_list = count == MOST_SCANNED ? process->next_in_list + count : 0;
    if (process->next_in_list)
        return;
    process->scanned_before_ns = process->scanned_ns;
    process->scanned_ns = process->scan_began_ns;
}

void readings_take(struct goroutine_calls *calls, struct go_process *process, uint64_t now_ns)
{
    follow_busy(calls, process, now_ns);
    scan(calls, process, now_ns);
}
