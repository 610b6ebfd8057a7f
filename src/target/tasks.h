/* The target's processes and threads as they stand. A source reports each change here, in time
 * order, and the table sends the events that follow from it. Reporting one twice does no harm. */
#pragma once

#include "base/map.h"
#include "code/process_code.h"
#include "code/unwind.h"
#include "source/source.h"

struct process {
    pid_t pid;
    char name[TASK_NAME_SIZE];
    struct address_space space;
    struct process_code code;
    uint32_t thread_count;
};

struct task {
    pid_t tid;
    struct process *process;
    char name[TASK_NAME_SIZE];

    enum thread_state state;
    uint32_t cpu;
    uint64_t since_ns;
    uint64_t serial; /* Tells this stay in the state from every other, of any thread. */

    bool is_ignored; /* It is followed only for its process's sake, and sends no events. */
    bool was_shown;
    bool is_in_exec; /* Its old program is gone, and its new one may not have started. */

    uint64_t cpu_ns;         /* Running time up to since_ns. */
    uint64_t sampled_cpu_ns; /* Running time at the last sample. */
    uint32_t attachment;     /* Which of several events that cover the thread is believed. */
};

/* A blocked thread whose stack is not known. */
struct bare_wait {
    pid_t tid;
    uint64_t serial;
};

struct tasks {
    const struct source_host *host;
    struct module_cache *modules;
    struct map threads, processes;
    VEC(struct bare_wait) bare_waits; /* Oldest first. Some have ended since. */
    uint64_t serial;
    bool is_recorded; /* They come from a file, so a fork does not look in /proc. */

    /* If set, it says at each change of state whether a thread is in the scope. */
    bool (*shows)(const void *context, const struct task *task, enum thread_state state,
                  uint32_t cpu);
    const void *shows_context;
};

void tasks_init(struct tasks *tasks, const struct source_host *host);
void tasks_free(struct tasks *tasks);

static inline struct task *tasks_find(const struct tasks *tasks, pid_t tid)
{
    return map_pointer(&tasks->threads, (uint32_t)tid);
}

/* Takes a thread's name and state from /proc, and its process's mappings if that is new too. */
void tasks_adopt(struct tasks *tasks, pid_t pid, pid_t tid, uint64_t time_ns);

/* Brings the whole table up to date from /proc, after changes have been missed. */
void tasks_resync(struct tasks *tasks, uint64_t time_ns);

void tasks_fork(struct tasks *tasks, pid_t parent_tid, pid_t pid, pid_t tid, uint64_t time_ns);
void tasks_exec(struct tasks *tasks, pid_t pid, const char *name, uint32_t cpu, uint64_t time_ns);
void tasks_rename(struct tasks *tasks, struct task *task, const char *name, uint64_t time_ns);
void tasks_map(struct tasks *tasks, struct task *task, const struct mapped_file *file);
void tasks_exit(struct tasks *tasks, struct task *task, uint64_t time_ns);

/* For a caller that has no /proc to ask. The thread must be new; its state is left unknown. */
struct task *tasks_add(struct tasks *tasks, pid_t pid, pid_t tid, const char *name,
                       uint64_t time_ns);
void tasks_map_module(struct task *task, const struct mapped_file *file, struct module *module);

/* `stack` may be NULL. */
void tasks_set_state(struct tasks *tasks, struct task *task, enum thread_state state, uint32_t cpu,
                     const struct raw_stack *stack, uint64_t time_ns);

static inline void tasks_send(const struct tasks *tasks, const struct task *task,
                              const struct event *event)
{
    if (!task->is_ignored)
        sink_send(tasks->host->sink, event);
}

static inline struct event task_event(const struct task *task, enum event_type type,
                                      uint64_t time_ns)
{
    return (struct event){.type = type,
                          .time_ns = time_ns,
                          .pid = task->process->pid,
                          .tid = task->tid,
                          .cpu = task->cpu};
}
