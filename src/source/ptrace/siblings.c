#include "source/ptrace/siblings.h"

#include "base/file.h"

/* The C library's wrapper does not rely on getting its argument registers back; inline code may. */
static bool is_in_c_library(const struct process *process, uint64_t pc)
{
    const struct mapping *mapping = address_space_find(&process->code.space, pc);
    const char *name = mapping ? path_base(mapping->module->path) : "";
    return strncmp(name, "libc.so", 7) == 0 || strncmp(name, "ld-musl", 7) == 0;
}

/* A thread that is awake keeps the verdict on its last wait, to which it is likely to return. */
static void examine_wait(const struct discovery *discovery, struct watched_thread *thread)
{
    struct procfs_syscall call;
    uint64_t sleeps = thread->schedule.last.sleeps;
    if (!thread->schedule.is_asleep || thread->wait.sleeps == sleeps ||
        procfs_syscall(thread->pid, thread->tid, &call) < 0)
        return;
    thread->wait.sleeps = sleeps;
    thread->wait.is_breakable = stop_breaks_call((uint64_t)call.number);
    thread->wait.is_in_c_library =
        is_in_c_library(tasks_find(discovery->tasks, thread->tid)->process, call.pc);
}

void siblings_choose(const struct discovery *discovery, const struct watched_thread *sampled,
                     struct ptrace_stop *stop)
{
    /* A process's signals are addressed to its main thread, and SIGCHLD to the child's parent. */
    if (sampled->schedule.last.task.thread_count < 2 ||
        (sampled->tid != sampled->pid && !sampled->has_children))
        return;
    map_each (entry, &discovery->threads) {
        struct watched_thread *thread = entry->pointer;
        if (thread->pid != sampled->pid || thread == sampled || thread->is_stopping)
            continue;
        examine_wait(discovery, thread);
        if (!thread->wait.is_breakable || stop->sibling_count == MAX_SIBLINGS)
            continue;
        bool may_shorten = thread->schedule.is_asleep && thread->wait.is_in_c_library;
        stop->siblings[stop->sibling_count++] =
            (struct sibling){thread->tid, may_shorten ? thread->active_at_ns : 0,
                             thread->schedule.last.counters.timeslices};
    }
}
