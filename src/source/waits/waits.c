#include "source/waits/waits.h"

#include <errno.h>

#include "source/waits/budget.h"
#include "source/waits/held.h"
#include "source/waits/objects.h"
#include "target/permissions.h"

/* Each costs some 30 us; this bounds the recorder's share of a CPU however many threads there are.
 */
#define READS_PER_ROUND 32

/* Enough of a stack to tell which of the C library's locks a futex is. */
#define LOCK_STACK_SIZE 1024
#define LARGEST_STACK_SIZE (8 * MIB)

/* A thread, as the events that have passed through show it. */
struct thread {
    enum thread_state state;
    uint64_t since_ns;
    uint64_t serial; /* Unique to this interval in this state. */
    bool began_unseen, has_stack, has_object;
};

struct unread {
    pid_t tid;
    uint64_t serial;
};

struct waits {
    const struct source_host *host;
    struct waits_options options;
    struct sink next; /* Where the table's events went before. */
    struct survey survey;
    struct budget budget;

    struct map threads;
    uint64_t serial;
    VEC(struct unread) unread; /* Oldest first. Some have ended since. */
    struct held_events held;

    struct wait described; /* For waits_describe(). */
    struct frame_list frames;
    VEC(uint8_t) bytes;
};

static struct thread *thread_in_wait(const struct waits *waits, pid_t tid, uint64_t serial)
{
    struct thread *thread = map_pointer(&waits->threads, (uint32_t)tid);
    return thread && thread->serial == serial ? thread : NULL;
}

static enum urgency urgency_of(const struct waits *waits, pid_t tid)
{
    static const enum urgency by_state[] = {
        [SPAN_NONE] = URGENCY_NONE, [SPAN_OPEN] = URGENCY_IN_SPAN, [SPAN_FIRED] = URGENCY_FIRED};
    return by_state[triggers_span_state(waits->host->triggers, tid)];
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
        sink_send(waits->next, event);
        if (tasks->observer.accept)
            sink_send(tasks->observer, event);
    }
}

void waits_send(struct waits *waits, uint64_t time_ns)
{
    send_held(waits, waits->options.is_still_blocked ? UINT64_MAX : time_ns, time_ns);
}

/* --- Following the table's events. --- */

static void change_state(struct waits *waits, struct thread *thread, const struct event *event)
{
    *thread = (struct thread){.state = event->state.state,
                              .since_ns = event->time_ns,
                              .serial = ++waits->serial,
                              .began_unseen = thread->state == THREAD_UNKNOWN,
                              .has_stack = event->raw_stack};
    if (thread->state == THREAD_BLOCKED) {
        vec_push(&waits->unread, (struct unread){event->tid, thread->serial});
    } else if (thread->state == THREAD_GONE) {
        map_remove(&waits->threads, (uint32_t)event->tid);
        free(thread);
    }
}

static void accept_event(void *context, const struct event *event)
{
    struct waits *waits = context;
    if (!waits->options.is_still_blocked && held_first(&waits->held, event->time_ns))
        send_held(waits, event->time_ns, event->time_ns);
    if (event->tid == event->pid &&
        (event->type == EVENT_THREAD ||
         (event->type == EVENT_STATE && event->state.state == THREAD_GONE)))
        survey_forget(&waits->survey, event->pid);
    if (event->type == EVENT_STATE || event->type == EVENT_WAIT_STACK ||
        event->type == EVENT_WAIT_OBJECT) {
        struct thread *thread = map_object(&waits->threads, (uint32_t)event->tid, sizeof *thread);
        if (event->type == EVENT_STATE)
            change_state(waits, thread, event);
        else if (event->type == EVENT_WAIT_STACK)
            thread->has_stack = true;
        else if (thread->has_object) /* What was read during the wait says more. */
            return;
    }
    sink_send(waits->next, event);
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
    struct stack_capture capture = {
        .arch = ARCH_NATIVE, .tid = task->tid, .regs = &regs, .copy = &copy};
    *stack = stack_walk(&task->process->code, &capture, &waits->frames);
    return got;
}

/* A runtime's stack may lie in its heap, where more bytes would not help. */
static bool may_go_on(const struct raw_stack *stack)
{
    const struct module *last = stack->depth ? stack->frames[stack->depth - 1].module : NULL;
    return !stack->complete && stack->depth < MAX_STACK_DEPTH && last && last->fd >= 0 &&
           !last->recognised_by;
}

/* A blocked thread can be read at leisure, so a stack that outgrows the copy is read again. */
static ssize_t read_whole_stack(struct waits *waits, const struct task *task,
                                const struct procfs_syscall *call, struct raw_stack *stack)
{
    size_t size = waits->options.stack_size;
    ssize_t got = read_stack(waits, task, call, size, stack);
    while (got == (ssize_t)size && size < LARGEST_STACK_SIZE && may_go_on(stack) &&
           budget_allows(&waits->budget, urgency_of(waits, task->tid))) {
        uint64_t before_ns = own_cpu_ns();
        size = MIN(4 * size, LARGEST_STACK_SIZE);
        got = read_stack(waits, task, call, size, stack);
        budget_spend(&waits->budget, urgency_of(waits, task->tid), own_cpu_ns() - before_ns);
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
    if (!wait->needs_search || !budget_allows(&waits->budget, wait->urgency))
        return;
    uint64_t before_ns = own_cpu_ns();
    wait_find_object(&waits->survey, task, stack, true, wait);
    budget_spend(&waits->budget, wait->urgency, own_cpu_ns() - before_ns);
}

/* Returns -1 with errno set if the thread cannot be read. */
static int read_wait(struct waits *waits, const struct task *task, struct thread *thread)
{
    struct procfs_syscall call;
    if (procfs_syscall(task->process->pid, task->tid, &call) < 0)
        return -1;
    bool needs_stack = !thread->has_stack && waits->options.stack_size;
    struct raw_stack stack = {0};
    if (needs_stack && read_whole_stack(waits, task, &call, &stack) < 0 && is_denial(errno))
        return -1;
    if (!needs_stack && syscall_type(call.number)->role == ROLE_FUTEX)
        read_stack(waits, task, &call, LOCK_STACK_SIZE, &stack);
    if (needs_stack && stack.depth) {
        struct event event = event_now(waits, task, EVENT_WAIT_STACK);
        event.raw_stack = &stack;
        held_add(&waits->held, &event, thread->serial);
    }

    struct wait wait = {.pid = task->process->pid,
                        .tid = task->tid,
                        .start_ns = thread->since_ns,
                        .began_unseen = thread->began_unseen,
                        .urgency = urgency_of(waits, task->tid),
                        .call.number = call.number};
    memcpy(wait.call.args, call.args, sizeof call.args);
    find_object(waits, task, &stack, &wait);
    struct event event = event_now(waits, task, EVENT_WAIT_OBJECT);
    event.object = wait_object_of(&wait);
    held_add(&waits->held, &event, thread->serial);
    vec_free(&wait.descriptors);
    return 0;
}

size_t waits_read(struct waits *waits, uint64_t before_ns)
{
    uint64_t now_ns = clock_now_ns(waits->survey.clock);
    survey_advance(&waits->survey, now_ns);
    budget_earn(&waits->budget, now_ns);
    waits->survey.tasks->unread_waits.count = 0;
    size_t kept = 0, tried = 0, read = 0;
    vec_each (unread, &waits->unread) {
        struct thread *thread = thread_in_wait(waits, unread->tid, unread->serial);
        const struct task *task = thread ? tasks_find(waits->survey.tasks, unread->tid) : NULL;
        /* A kernel thread has nothing that could be read from outside. */
        if (!task || !task->process->code.space.count)
            continue;
        if (thread->since_ns < before_ns && tried < READS_PER_ROUND) {
            tried++;
            if (read_wait(waits, task, thread) == 0) {
                read++;
                continue;
            }
            int cause = errno;
            if (is_denial(cause) && !thread->has_stack && waits->options.stack_size)
                note_denial(waits, task, cause);
            if (cause != EAGAIN)
                continue;
        }
        waits->unread.items[kept++] = *unread;
    }
    waits->unread.count = kept;
    return read;
}

struct wait_object waits_describe(struct waits *waits, const struct task *task,
                                  const struct syscall *call)
{
    struct wait *wait = &waits->described;
    *wait = (struct wait){.pid = task->process->pid,
                          .tid = task->tid,
                          .is_over = true,
                          .call = *call,
                          .descriptors = wait->descriptors};
    find_object(waits, task, NULL, wait);
    return wait_object_of(wait);
}

void waits_set_may_watch(struct waits *waits, bool may_watch)
{
    waits->options.may_watch = may_watch;
}

struct waits *waits_new(const struct source_config *config, const struct source_host *host,
                        struct waits_options options)
{
    struct waits *waits = must_calloc(1, sizeof *waits);
    struct tasks *tasks = target_tasks(host->target);
    waits->host = host;
    waits->options = options;
    waits->survey = (struct survey){.tasks = tasks, .clock = config->clock};
    survey_advance(&waits->survey, clock_now_ns(config->clock));
    waits->next = tasks->out.sink;
    tasks->out.sink = (struct sink){accept_event, waits};
    return waits;
}

void waits_free(struct waits *waits)
{
    if (!waits)
        return;
    waits->survey.tasks->out.sink = waits->next;
    survey_free(&waits->survey);
    map_free_objects(&waits->threads);
    vec_free(&waits->unread);
    held_free(&waits->held);
    vec_free(&waits->described.descriptors);
    vec_free(&waits->frames);
    vec_free(&waits->bytes);
    free(waits);
}
