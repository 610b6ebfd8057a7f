#include "target/wait_stacks.h"

#include <errno.h>

#include "target/permissions.h"

/* Each costs some 20 us; this bounds the recorder's share of a CPU however many threads there are.
 */
#define READS_PER_ROUND 32

static struct task *still_waiting(const struct tasks *tasks, struct unread_wait wait)
{
    struct task *task = tasks_find(tasks, wait.tid);
    return task && task->serial == wait.serial ? task : NULL;
}

static void note_denial(const struct tasks *tasks, const struct task *task, int cause)
{
    /* A process that is exiting refuses too. */
    if (!procfs_has_memory(task->tid))
        return;
    note_send(tasks->out.notes,
              "blocked threads may have no stacks, because reading the target's memory is not "
              "permitted: %s",
              diagnosis_text(diagnose_target(task->process->pid, cause, TARGET_USE_READ)).text);
}

/* Returns -1 with errno set if the thread cannot be read. */
static int read_one(struct wait_stacks *stacks, const struct task *task, struct unread_wait wait,
                    size_t stack_size)
{
    struct procfs_syscall call;
    if (procfs_syscall(task->process->pid, task->tid, &call) < 0)
        return -1;
    uint64_t sp = call.sp, pc = call.pc;
    vec_reserve(&stacks->bytes, stack_size);
    ssize_t size = procfs_read_memory(task->tid, sp, stacks->bytes.items, stack_size);
    if (size < 0)
        return -1;
    struct regs regs = {0};
    regs_set(&regs, ARCH_NATIVE->sp, sp);
    regs_set(&regs, ARCH_NATIVE->pc, pc);
    struct stack_copy copy = {sp, stacks->bytes.items, (size_t)size, false};
    struct stack_capture capture = {
        .arch = ARCH_NATIVE, .tid = task->tid, .regs = &regs, .copy = &copy};
    struct raw_stack stack = stack_walk(&task->process->code, &capture, &stacks->scratch);
    vec_push(&stacks->read, (struct read_wait){wait, stacks->frames.count, stack});
    vec_each (frame, &stacks->scratch)
        vec_push(&stacks->frames, *frame);
    return 0;
}

size_t wait_stacks_read(struct wait_stacks *stacks, struct tasks *tasks, uint64_t before_ns,
                        size_t stack_size)
{
    size_t kept = 0, tried = 0;
    if (!stack_size)
        tasks->unread_waits.count = 0;
    vec_each (wait, &tasks->unread_waits) {
        const struct task *task = still_waiting(tasks, *wait);
        if (!task)
            continue;
        if (task->since_ns < before_ns && tried < READS_PER_ROUND) {
            tried++;
            if (read_one(stacks, task, *wait, stack_size) == 0)
                continue;
            int cause = errno;
            if (is_denial(cause))
                note_denial(tasks, task, cause);
            if (cause != EAGAIN)
                continue;
        }
        tasks->unread_waits.items[kept++] = *wait;
    }
    tasks->unread_waits.count = kept;
    return stacks->read.count;
}

void wait_stacks_send(struct wait_stacks *stacks, struct tasks *tasks, uint64_t time_ns)
{
    vec_each (read, &stacks->read) {
        const struct task *task = still_waiting(tasks, read->wait);
        if (!task || !read->stack.depth)
            continue;
        read->stack.frames = stacks->frames.items + read->first_frame;
        struct event event = task_event(task, EVENT_WAIT_STACK, time_ns);
        event.raw_stack = &read->stack;
        tasks_send(tasks, task, &event);
    }
    stacks->read.count = stacks->frames.count = 0;
}

void wait_stacks_free(struct wait_stacks *stacks)
{
    vec_free(&stacks->read);
    vec_free(&stacks->frames);
    vec_free(&stacks->scratch);
    vec_free(&stacks->bytes);
}
