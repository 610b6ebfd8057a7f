#include "source/waits/waits.h"

#include <errno.h>

#include "code/runtimes/places.h"
#include "source/waits/haste.h"
#include "source/waits/objects/futexes.h"
#include "source/waits/objects/objects.h"
#include "source/waits/releases/sleepers.h"
#include "source/waits/releases/watch.h"
#include "source/waits/throttling.h"
#include "target/permissions.h"

/* Each costs some 30 us, during which no ring is drained. */
#define READS_PER_ROUND 32

/* Young waits may be read 1,000 times a second, after a first 2,000. Beyond that, as in a server
 * with a thread for each connection, a thread that has been read rests, unless a trigger is timing
 * it. Threads that seldom wait lose nothing. */
#define YOUNG_NS (20 * MILLISECOND)
#define READ_DEBT_NS MILLISECOND
#define ALLOWED_READ_DEBT_NS (2 * SECOND)
#define LONGEST_REST_NS (100 * MILLISECOND)

/* Enough of a stack to tell which of the C library's locks a futex is. */
#define LOCK_STACK_SIZE 1024
#define LARGEST_STACK_SIZE (8 * MIB)

/* Drains may come much more often than is worth looking again at waits. */
#define REVIEW_NS (2 * MILLISECOND)

/* By this age a wait has its peer and its probes, if it is to get them. */
#define SETTLED_NS (10 * MILLISECOND)

#define SHORTEST_DELAY_NS (2 * MILLISECOND)

/* A thread, as the events that have passed through show it. */
struct thread {
    enum thread_state state;
    uint64_t since_ns;
    uint64_t serial;         /* Unique to this interval in this state. */
    uint64_t ready_ns;       /* Since when it is known to have been ready to run, or UINT64_MAX. */
    uint64_t rests_until_ns; /* This alone outlasts the interval. */
    bool began_unseen, began_with_stack, has_stack, has_object;
    const struct raw_stack *callers; /* Of a wait whose stack the kernel gave; or NULL. */
    bool is_sleeper;
    bool is_read, is_followed; /* The second stays set if its wait loses its place. */
};

struct interval {
    pid_t tid;
    uint64_t serial;
};

NAMED_VEC(interval_list, struct interval);

struct waits {
    const struct source_host *host;
    struct waits_options options;
    struct task_outputs next; /* Where the table's output went before. */
    struct survey survey;
    struct budget budget;

    struct map threads;
    uint64_t serial;
    struct interval_list unread, preempted; /* Oldest first. Some have ended since. */
    size_t tried, read;                     /* In this round. */
    size_t trigger_count;
    struct waits_restraints restraints;
    uint64_t reads_paid_ns; /* Each read of a young wait adds to a debt that time pays off. */
    struct held_events held;
    struct followed followed;
    struct pid_list missing;
    struct sleepers sleepers;
    struct watch *watch; /* NULL without perf events. */
    struct throttling *throttling;
    struct haste haste;
    uint64_t reviewed_ns; /* When the waits that had been read were last looked at. */

    struct wait described; /* For waits_describe(). */
    struct frame_list frames;
    VEC(uint8_t) bytes;
};

static struct thread *thread_in_wait(const struct waits *waits, pid_t tid, uint64_t serial)
{
    struct thread *thread = map_pointer(&waits->threads, (uint32_t)tid);
    return thread && thread->serial == serial ? thread : NULL;
}

/* --- Sending. --- */

static void send_held(struct waits *waits, uint64_t read_by_ns, uint64_t time_ns)
{
    const struct waits_options *options = &waits->options;
    const struct tasks *tasks = waits->survey.tasks;
    for (struct held_event *held; (held = held_first(&waits->held, read_by_ns));
         held_drop_first(&waits->held)) {
        struct event *event = &held->event;
        struct thread *thread = thread_in_wait(waits, event->tid, held->serial);
        const struct task *task = tasks_find(tasks, event->tid);
        if (!thread || !task ||
            (options->is_still_blocked && !options->is_still_blocked(options->context, task)))
            continue;
        thread->has_stack |= event->type == EVENT_WAIT_STACK;
        thread->has_object |= event->type == EVENT_WAIT_OBJECT;
        event->time_ns = MIN(event->time_ns, time_ns);
        sink_send(waits->next.sink, event);
        if (tasks->observer.accept)
            sink_send(tasks->observer, event);
    }
}

void waits_send(struct waits *waits, uint64_t time_ns)
{
    send_held(waits, waits->options.is_still_blocked ? UINT64_MAX : time_ns, time_ns);
}

/* --- Following the table's events. --- */

static void send_delay(struct waits *waits, const struct thread *thread, const struct event *state)
{
    struct range ready = {thread->ready_ns, state->time_ns};
    if (minus(ready.end_ns, ready.start_ns) < SHORTEST_DELAY_NS)
        return;
    struct event event = {EVENT_DELAY, .pid = state->pid, .tid = state->tid,
                          .time_ns = state->time_ns, .cpu = state->cpu};
    event.delay =
        (struct event_delay){WAITED_ON_CPU_QUOTA, .lead_ns = ready.end_ns - ready.start_ns};
    throttling_notice(waits->throttling, state->pid, state->tid, ready.start_ns, ready.end_ns);
    event.dur_ns = throttling_during(waits->throttling, state->pid, ready, &event.delay.object);
    if (!event.dur_ns && thread->state == THREAD_BLOCKED && waits->options.may_watch) {
        event.delay.waited_on = WAITED_ON_CPU;
        event.dur_ns = event.delay.lead_ns;
    }
    if (event.dur_ns)
        sink_send(waits->next.sink, &event);
}

/* A runtime's frames may have been read too late. They can be read again while the thread waits. */
static bool has_unknown_frame(const struct raw_stack *stack)
{
    for (uint32_t i = 0; i < stack->depth; i++)
        if (stack->frames[i].address == PLACE_UNKNOWN)
            return true;
    return false;
}

static void keep_callers(struct thread *thread, const struct event *event)
{
    thread->has_stack |= event->raw_stack && !has_unknown_frame(event->raw_stack);
    if (thread->state == THREAD_BLOCKED && event->raw_stack && !thread->callers)
        thread->callers = futex_callers_retain(event->raw_stack);
}

static void change_state(struct waits *waits, struct thread *thread, const struct event *event)
{
    const struct wait *ended = thread->is_read ? followed_find(&waits->followed, event->tid) : NULL;
    bool is_brief_and_unread = thread->state == THREAD_BLOCKED && !thread->has_object &&
                               minus(event->time_ns, thread->since_ns) < 5 * MILLISECOND;
    uint64_t released_ns = waits->watch ? watch_state(waits->watch, event, ended,
                                                      is_brief_and_unread, waits->next.sink)
                                        : UINT64_MAX;
    uint64_t woken_ns =
        thread->is_sleeper ? sleepers_take(&waits->sleepers, event->tid) : UINT64_MAX;
    thread->ready_ns = MIN(thread->ready_ns, MIN(released_ns, woken_ns));
    if (ended)
        followed_remove(&waits->followed, event->tid);
    if (state_is_wait(thread->state) && event->state.state == THREAD_RUNNING)
        send_delay(waits, thread, event);
    if (thread->state == THREAD_BLOCKED && !waits->options.is_still_blocked &&
        !waits->options.has_late_stacks && waits->options.stack_size && !thread->began_with_stack &&
        minus(event->time_ns, thread->since_ns) >= SHORTEST_HASTY_NS)
        haste_note(&waits->haste, span_urgency(waits->host->triggers, event->tid),
                   (struct range){thread->since_ns, event->time_ns});

    enum thread_state state = event->state.state;
    stack_release(thread->callers);
    *thread = (struct thread){.state = state,
                              .since_ns = event->time_ns,
                              .serial = ++waits->serial,
                              .rests_until_ns = thread->rests_until_ns,
                              .ready_ns = state == THREAD_PREEMPTED ? event->time_ns : UINT64_MAX,
                              .began_unseen = thread->state == THREAD_UNKNOWN,
                              .began_with_stack = event->raw_stack};
    keep_callers(thread, event);
    if (state_is_wait(state)) {
        vec_push(state == THREAD_BLOCKED ? &waits->unread : &waits->preempted,
                 (struct interval){event->tid, thread->serial});
    } else if (state == THREAD_GONE) {
        sightings_forget(&waits->followed.sightings, event->tid);
        map_remove(&waits->threads, (uint32_t)event->tid);
        free(thread);
    }
}

static void accept_change(void *context, const struct task_change *change)
{
    struct waits *waits = context;
    const struct task *task = change->task;
    pid_t pid = task->process->pid;
    bool has_ended = change->kind == TASK_ENDED && task->process->thread_count == 1;
    bool has_new_code = change->kind == TASK_EXEC || change->has_new_space ||
                        (change->kind == TASK_MAPPED && change->mapping->module->fd >= 0);
    /* What is known of a process that has ended is kept, since its last hits are yet to be judged.
     */
    if (has_new_code)
        survey_forget(&waits->survey, pid);
    if (has_new_code && waits->watch)
        watch_yield(waits->watch, pid);
    if (has_ended)
        throttling_forget(waits->throttling, pid);
    else if (change->kind == TASK_NAMED && task->tid == pid && !task->is_ignored)
        throttling_notice(waits->throttling, pid, pid, change->time_ns, change->time_ns);
    if (waits->next.listen)
        waits->next.listen(waits->next.context, change);
}

static void accept_event(void *context, const struct event *event)
{
    struct waits *waits = context;
    if (!waits->options.is_still_blocked && held_first(&waits->held, event->time_ns))
        send_held(waits, event->time_ns, event->time_ns);
    struct thread *thread = event->type == EVENT_STATE
                                ? map_object(&waits->threads, (uint32_t)event->tid, sizeof *thread)
                                : map_pointer(&waits->threads, (uint32_t)event->tid);
    if (event->type == EVENT_STATE)
        change_state(waits, thread, event);
    else if (thread && event->type == EVENT_WAIT_STACK)
        keep_callers(thread, event);
    else if (thread && event->type == EVENT_WAKE)
        thread->ready_ns = MIN(thread->ready_ns, event->time_ns);
    else if (thread && event->type == EVENT_WAIT_OBJECT && thread->has_object)
        return; /* What was read during the wait says more. */

    sink_send(waits->next.sink, event);
}

/* --- Reading. --- */

static void note_denial(const struct waits *waits, const struct task *task, int cause)
{
    /* A process that is exiting refuses too. */
    if (procfs_has_memory(task->tid))
        source_note(
            waits->host,
            "blocked threads may have no stacks, because reading the target's memory is "
            "not permitted: %s",
            diagnosis_text(diagnose_target(task->process->pid, cause, TARGET_USE_READ)).text);
}

/* Returns how many bytes it copied, or -1. */
static ssize_t read_stack(struct waits *waits, const struct task *task,
                          const struct procfs_syscall *call, size_t size, struct raw_stack *stack)
{
    vec_reserve(&waits->bytes, size);
    ssize_t got = procfs_read_memory(task->tid, call->sp, waits->bytes.items, size);
    if (got < 0)
        return -1;
    struct regs regs = {0};
    regs_set(&regs, ARCH_NATIVE->sp, call->sp);
    regs_set(&regs, ARCH_NATIVE->pc, call->pc);
    struct stack_copy copy = {call->sp, waits->bytes.items, (size_t)got, false};
    struct stack_capture capture = {.arch = ARCH_NATIVE,
                                    .tid = task->tid,
                                    .regs = &regs,
                                    .copy = &copy,
                                    .time_ns = waits->survey.now_ns,
                                    .is_blocked = true};
    *stack = stack_walk(&task->process->code, &capture, &waits->frames);
    return got;
}

/* A blocked thread can be read at leisure, so a stack that outgrows the copy is read again. */
static ssize_t read_whole_stack(struct waits *waits, const struct task *task,
                                const struct procfs_syscall *call, struct raw_stack *stack)
{
    size_t size = waits->options.stack_size;
    ssize_t got = read_stack(waits, task, call, size, stack);
    while (got == (ssize_t)size && size < LARGEST_STACK_SIZE && raw_stack_is_too_deep(stack) &&
           stack->depth < MAX_STACK_DEPTH &&
           budget_allows(&waits->budget, span_urgency(waits->host->triggers, task->tid))) {
        uint64_t before_ns = own_cpu_ns();
        size = MIN(4 * size, LARGEST_STACK_SIZE);
        got = read_stack(waits, task, call, size, stack);
        budget_spend(&waits->budget, span_urgency(waits->host->triggers, task->tid),
                     own_cpu_ns() - before_ns);
    }
    return got;
}

static struct event event_now(const struct waits *waits, const struct task *task,
                              enum event_type type)
{
    return task_event(task, type, clock_now_ns(waits->survey.clock));
}

/* Looking up a socket that has not been met before is paid for out of the budget. */
static void find_object(struct waits *waits, const struct task *task, const struct raw_stack *stack,
                        struct wait *wait)
{
    wait_find_object(&waits->survey, task, stack, false, wait);
    if (!wait->needs_search || wait->waited_on == WAITED_ON_POLL ||
        !budget_allows(&waits->budget, wait->urgency))
        return;
    uint64_t before_ns = own_cpu_ns();
    wait_find_object(&waits->survey, task, stack, true, wait);
    budget_spend(&waits->budget, wait->urgency, own_cpu_ns() - before_ns);
}

static void add_sleeper(struct waits *waits, pid_t tid)
{
    struct thread *thread = map_pointer(&waits->threads, (uint32_t)tid);
    const struct task *task = tasks_find(waits->survey.tasks, tid);
    if (waits->options.may_watch && task && thread && thread->state == THREAD_BLOCKED &&
        !thread->is_sleeper)
        thread->is_sleeper =
            sleepers_add(&waits->sleepers, task->process->pid, tid, thread->since_ns);
}

/* Returns -1 with errno set if the thread cannot be read. */
static int read_wait(struct waits *waits, const struct task *task, struct thread *thread,
                     enum urgency urgency)
{
    struct procfs_syscall call;
    if (procfs_syscall(task->process->pid, task->tid, &call) < 0)
        return -1;
    bool needs_stack = !thread->has_stack && waits->options.stack_size;
    struct raw_stack stack = {0};
    if (needs_stack && read_whole_stack(waits, task, &call, &stack) < 0 && is_denial(errno))
        return -1;
    if (!needs_stack && !thread->callers && syscall_type(call.number)->role == ROLE_FUTEX)
        read_stack(waits, task, &call, LOCK_STACK_SIZE, &stack);
    if (needs_stack && stack.depth) {
        struct event event = event_now(waits, task, EVENT_WAIT_STACK);
        event.raw_stack = &stack;
        held_add(&waits->held, &event, thread->serial);
    }

    struct wait *wait = must_calloc(1, sizeof *wait);
    *wait = (struct wait){.pid = task->process->pid,
                          .tid = task->tid,
                          .start_ns = thread->since_ns,
                          .began_unseen = thread->began_unseen,
                          .call.number = call.number,
                          .serial = thread->serial,
                          .urgency = MAX(urgency, span_urgency(waits->host->triggers, task->tid))};
    memcpy(wait->call.args, call.args, sizeof call.args);
    find_object(waits, task, thread->callers ?: &stack, wait);
    struct event event = event_now(waits, task, EVENT_WAIT_OBJECT);
    event.object = wait_object_of(wait);
    held_add(&waits->held, &event, thread->serial);
    if (wait->timeout_ns)
        thread->ready_ns = MIN(thread->ready_ns, wait->start_ns + wait->timeout_ns);
    if (waits->watch && wait_is_fault(wait))
        watch_expect_faults(waits->watch, wait);
    if (wait->urgency)
        add_sleeper(waits, task->tid);
    thread->is_read = true;
    thread->is_followed = followed_add(&waits->followed, wait);
    return 0;
}

/* Returns whether the wait should be tried again. */
static bool try_to_read(struct waits *waits, pid_t tid, struct thread *thread, enum urgency urgency)
{
    const struct task *task = tasks_find(waits->survey.tasks, tid);
    /* A kernel thread has nothing that could be read from outside. */
    if (!task || !task->process->code.space.count)
        return false;
    waits->tried++;
    if (read_wait(waits, task, thread, urgency) == 0) {
        waits->read++;
        return false;
    }
    int cause = errno;
    if (is_denial(cause) && !thread->has_stack && waits->options.stack_size)
        note_denial(waits, task, cause);
    if (cause == EAGAIN) /* It has been woken. */
        thread->ready_ns = MIN(thread->ready_ns, waits->survey.now_ns);
    return cause == EAGAIN && waits->options.is_still_blocked;
}

/* A trigger may learn of a span only from the stack of a wait, so no rest can hide a slow one. */
static uint64_t rest_ns(const struct waits *waits)
{
    uint64_t shortest_ns = LONGEST_REST_NS;
    for (size_t i = 0; i < waits->trigger_count; i++)
        shortest_ns =
            MIN(shortest_ns, triggers_limit_ns(waits->host->triggers, i) / 2 ?: UINT64_MAX);
    return shortest_ns;
}

/* A sampler that polls has a bound of its own, and would not count an unread wait as loss. */
static bool take_turn(struct waits *waits, pid_t tid, struct thread *thread)
{
    uint64_t now_ns = waits->survey.now_ns;
    if (waits->options.is_still_blocked || minus(now_ns, thread->since_ns) >= YOUNG_NS)
        return true;
    if (waits->reads_paid_ns < now_ns + ALLOWED_READ_DEBT_NS)
        waits->reads_paid_ns = MAX(waits->reads_paid_ns, now_ns) + READ_DEBT_NS;
    else if (now_ns >= thread->rests_until_ns)
        thread->rests_until_ns = now_ns + rest_ns(waits);
    else
        return span_urgency(waits->host->triggers, tid);
    return true;
}

/* Oldest first. With `is_choosy`, it takes only the newest few and those that a trigger is timing,
 * which would otherwise queue behind thousands of idle threads. */
static void read_unread(struct waits *waits, uint64_t before_ns, bool is_choosy)
{
    size_t kept = 0;
    vec_each (unread, &waits->unread) {
        struct thread *thread = thread_in_wait(waits, unread->tid, unread->serial);
        if (!thread || thread->is_read)
            continue;
        bool is_new = vec_last(&waits->unread) - unread < READS_PER_ROUND / 2;
        bool is_due = thread->since_ns < before_ns ||
                      (waits->haste.is_rushing &&
                       span_urgency(waits->host->triggers, unread->tid) == URGENCY_FIRED);
        if (!is_due || waits->tried >= READS_PER_ROUND ||
            (is_choosy && !is_new && !span_urgency(waits->host->triggers, unread->tid)) ||
            !take_turn(waits, unread->tid, thread) ||
            try_to_read(waits, unread->tid, thread, URGENCY_NONE))
            waits->unread.items[kept++] = *unread;
    }
    waits->unread.count = kept;
}

/* A blocker's own wait may not have had its turn yet, or may have lost its place. */
static void read_blockers(struct waits *waits)
{
    waits->missing.count = 0;
    followed_rank(&waits->followed, waits->host->triggers, waits->survey.now_ns, &waits->missing);
    vec_first (tid, &waits->missing, READS_PER_ROUND) {
        struct thread *thread = map_pointer(&waits->threads, (uint32_t)*tid);
        if (thread && thread->state == THREAD_BLOCKED && (!thread->is_read || thread->is_followed))
            try_to_read(waits, *tid, thread, URGENCY_IN_SPAN);
    }
}

/* The cgroups of a thread that is kept from its CPU must be known before it runs again. */
static void notice_preempted(struct waits *waits)
{
    uint64_t now_ns = waits->survey.now_ns;
    size_t kept = 0;
    vec_each (preempted, &waits->preempted) {
        const struct thread *thread = thread_in_wait(waits, preempted->tid, preempted->serial);
        const struct task *task = thread ? tasks_find(waits->survey.tasks, preempted->tid) : NULL;
        if (!task)
            continue;
        if (minus(now_ns, thread->since_ns) >= SHORTEST_DELAY_NS)
            throttling_notice(waits->throttling, task->process->pid, task->tid, thread->since_ns,
                              now_ns);
        waits->preempted.items[kept++] = *preempted;
    }
    waits->preempted.count = kept;
}

static void review(struct waits *waits, uint64_t now_ns)
{
    read_blockers(waits);
    followed_look(&waits->followed, &waits->survey, &waits->budget, &waits->held);
    if (waits->watch) {
        followed_rank(&waits->followed, waits->host->triggers, now_ns, &waits->missing);
        watch_update(waits->watch,
                     triggers_breakpoints(waits->host->triggers) +
                         waits->restraints.leaves_register,
                     waits->restraints.is_hectic ? URGENCY_IN_SPAN : URGENCY_NONE);
    }
    vec_each (wait, &waits->followed.list)
        if ((*wait)->urgency)
            add_sleeper(waits, (*wait)->tid);
    vec_each (tid, &waits->missing)
        add_sleeper(waits, *tid);
    sleepers_look(&waits->sleepers, waits->survey.clock, &waits->budget);
    notice_preempted(waits);
    throttling_poll(waits->throttling);
    waits->host->info->watches_quotas = throttling_sees_all(waits->throttling);
}

size_t waits_read(struct waits *waits, uint64_t before_ns)
{
    uint64_t now_ns = clock_now_ns(waits->survey.clock);
    survey_advance(&waits->survey, now_ns);
    budget_earn(&waits->budget, now_ns);
    waits->tried = waits->read = 0;
    if (waits->haste.is_on)
        before_ns = MAX(before_ns, now_ns - HASTY_AGE_NS);
    if (waits->unread.count > READS_PER_ROUND)
        read_unread(waits, before_ns, true);
    read_unread(waits, before_ns, false);
    size_t read = waits->read;
    haste_update(&waits->haste, read, now_ns);
    if (now_ns - waits->reviewed_ns >= REVIEW_NS) {
        waits->reviewed_ns = now_ns;
        review(waits, now_ns);
    }
    return read;
}

struct wait_object waits_describe(struct waits *waits, const struct task *task,
                                  const struct syscall *call)
{
    const struct thread *thread = map_pointer(&waits->threads, (uint32_t)task->tid);
    struct wait *wait = &waits->described;
    *wait = (struct wait){.pid = task->process->pid,
                          .tid = task->tid,
                          .start_ns = thread ? thread->since_ns : 0,
                          .is_over = true,
                          .call = *call,
                          .descriptors = wait->descriptors};
    find_object(waits, task, thread ? thread->callers : NULL, wait);
    return wait_object_of(wait);
}

void waits_restrain(struct waits *waits, struct waits_restraints restraints)
{
    waits->restraints = restraints;
}

bool waits_are_settled(const struct waits *waits)
{
    vec_each (wait, &waits->followed.list)
        if (minus(waits->reviewed_ns, (*wait)->start_ns) < SETTLED_NS)
            return false;
    return !waits->unread.count && !waits->preempted.count && !held_first(&waits->held, UINT64_MAX);
}

bool waits_watch_quota(const struct waits *waits)
{
    return throttling_has_quota(waits->throttling);
}

int waits_fd(const struct waits *waits)
{
    return waits->haste.fd;
}

struct waits *waits_new(const struct source_config *config, const struct source_host *host,
                        struct waits_options options)
{
    struct waits *waits = must_calloc(1, sizeof *waits);
    struct tasks *tasks = target_tasks(host->target);
    waits->host = host;
    waits->options = options;
    waits->trigger_count = config->triggers.count;
    waits->survey = (struct survey){.tasks = tasks,
                                    .clock = config->clock,
                                    .has_wakes = !options.may_watch && !options.is_still_blocked};
    survey_advance(&waits->survey, clock_now_ns(config->clock));
    waits->throttling = throttling_new(config->clock, "/proc/self/mounts");
    if (!options.is_still_blocked)
        waits->watch = watch_new(&waits->survey, &waits->budget, &waits->followed,
                                 options.stack_size, options.may_watch);
    host->info->watches_quotas = throttling_sees_all(waits->throttling);
    haste_open(&waits->haste);
    waits->next = tasks->out;
    tasks->out =
        (struct task_outputs){{accept_event, waits}, tasks->out.notes, accept_change, waits};
    return waits;
}

void waits_free(struct waits *waits)
{
    if (!waits)
        return;
    waits->survey.tasks->out = waits->next;
    haste_close(&waits->haste);
    watch_free(waits->watch);
    throttling_free(waits->throttling);
    followed_free(&waits->followed);
    vec_free(&waits->missing);
    vec_free(&waits->sleepers);
    vec_free(&waits->preempted);
    survey_free(&waits->survey);
    map_each (entry, &waits->threads)
        stack_release(((struct thread *)entry->pointer)->callers);
    map_free_objects(&waits->threads);
    vec_free(&waits->unread);
    held_free(&waits->held);
    vec_free(&waits->described.descriptors);
    vec_free(&waits->frames);
    vec_free(&waits->bytes);
    free(waits);
}
