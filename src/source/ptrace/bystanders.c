#include "source/ptrace/bystanders.h"

#include "base/file.h"

/* The C library's wrapper does not rely on getting its argument registers back; inline code may. */
static bool is_in_c_library(const struct process *process, uint64_t pc)
{
    const struct mapping *mapping = address_space_find(&process->code.space, pc);
    const char *name = mapping ? path_base(mapping->module->path) : "";
    return strncmp(name, "libc.so", 7) == 0 || strncmp(name, "ld-musl", 7) == 0;
}

/* A thread that is awake keeps the verdict on its last wait, to which it is likely to return. */
static void examine_wait(const struct census *census, struct watched_thread *thread)
{
    struct procfs_syscall call;
    uint64_t sleeps = thread->schedule.last.sleeps;
    if (!thread->schedule.is_asleep || thread->wait.sleeps == sleeps ||
        procfs_syscall(thread->pid, thread->tid, &call) < 0)
        return;
    thread->wait.sleeps = sleeps;
    thread->wait.is_breakable = hold_breaks_call((uint64_t)call.number);
    thread->wait.is_in_c_library =
        is_in_c_library(tasks_find(census->tasks, thread->tid)->process, call.pc);
}

void bystanders_choose(const struct census *census, const struct watched_thread *sampled,
                       struct hold *hold)
{
    /* A process's signals are addressed to its main thread, and SIGCHLD to the child's parent. */
    if (sampled->schedule.last.task.thread_count < 2 ||
        (sampled->tid != sampled->pid && !sampled->has_children))
        return;
    map_each (entry, &census->threads) {
        struct watched_thread *thread = entry->pointer;
        if (thread->pid != sampled->pid || thread == sampled || thread->is_held)
            continue;
        examine_wait(census, thread);
        if (!thread->wait.is_breakable || hold->bystander_count == MAX_BYSTANDERS)
            continue;
        bool may_shorten = thread->schedule.is_asleep && thread->wait.is_in_c_library;
        hold->bystanders[hold->bystander_count++] =
            (struct bystander){thread->tid, may_shorten ? thread->active_at_ns : 0,
                               thread->schedule.last.counters.timeslices};
    }
}
