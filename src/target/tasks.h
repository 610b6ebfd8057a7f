/* The table of processes and threads, with their mappings. A sampler, or the reader of a perf.data
 * file, reports each change here in time order. The table sends the events that follow from it, and
 * tells its listener. Reporting a change twice does no harm. */
#pragma once

#include "base/map.h"
#include "code/stack.h"
#include "event/notes.h"

struct process {
    pid_t pid;
    char name[TASK_NAME_SIZE];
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

    bool is_ignored; /* It is followed only for its process's sake, and sends no events. */
    bool was_shown;
    bool is_in_exec; /* Its old program is gone, and its new one may not have started. */

    uint64_t stackless_since_ns; /* If it is blocked, and that wait has had no stack; or 0. */

    uint64_t cpu_ns;         /* Running time up to since_ns. */
    uint64_t sampled_cpu_ns; /* Running time at the last sample. */
    uint32_t attachment;     /* If several perf events sample the thread, the one that counts. */
};

enum task_change_kind {
    TASK_FOUND,   /* It was read from /proc, and may have been running for long. */
    TASK_BORN,    /* It may have been found already. */
    TASK_NAMED,   /* It has a new name, or its first. When polling /proc, an exec shows only so. */
    TASK_EXEC,    /* Its process has a new program, and no mappings yet. */
    TASK_MAPPED,  /* Its process has new code. */
    TASK_CRASHED, /* A signal is about to kill it. Only root with eBPF sees this. */
    TASK_ENDED,   /* It is about to leave the table. So is its process, if it is the last thread. */
};

/* The pointers last only for the call to the listener, which must not change the table. */
struct task_change {
    enum task_change_kind kind;
    uint64_t time_ns;
    const struct task *task;
    bool has_new_space;            /* FOUND or BORN: its process has just got all its mappings. */
    const struct process *parent;  /* BORN: the process that forked it. NULL for a mere thread. */
    const struct mapping *mapping; /* MAPPED. */
    int signal;                    /* CRASHED. */
    const struct raw_stack *stack; /* CRASHED: where the signal found it, or NULL. */
};

/* Where the table's output goes. `listen` may be NULL. */
struct task_outputs {
    struct sink sink;
    struct note_sink notes;
    void (*listen)(void *context, const struct task_change *change);
    void *context;
};

struct tasks {
    struct task_outputs out;
    struct sink observer; /* If a sampler sets it, it gets a copy of each event. */
    clockid_t clock;
    struct module_cache *modules;
    struct map threads, processes;
    bool has_lost_states;
    bool is_recorded; /* They come from a file, so a fork does not look in /proc. */

    /* If set, it says at each change of state whether a thread is in the scope. */
    bool (*shows)(const void *context, const struct task *task, enum thread_state state,
                  uint32_t cpu);
    const void *shows_context;
};

void tasks_init(struct tasks *tasks, struct task_outputs out, clockid_t clock);
void tasks_free(struct tasks *tasks);

static inline struct task *tasks_find(const struct tasks *tasks, pid_t tid)
{
    return map_pointer(&tasks->threads, (uint32_t)tid);
}

static inline struct process *tasks_find_process(const struct tasks *tasks, pid_t pid)
{
    return map_pointer(&tasks->processes, (uint32_t)pid);
}

/* Takes a thread's name and state from /proc, and its process's mappings if that is new too. */
void tasks_adopt(struct tasks *tasks, pid_t pid, pid_t tid, uint64_t time_ns);

/* The same for every thread of these processes. */
void tasks_adopt_processes(struct tasks *tasks, const struct pid_list *pids, uint64_t time_ns);

/* For when switches have been missed: every state is unknown from then until the next resync. */
void tasks_lose_states(struct tasks *tasks, uint64_t time_ns);

/* Brings the whole table up to date from /proc, after changes have been missed. */
void tasks_resync(struct tasks *tasks, uint64_t time_ns);

void tasks_fork(struct tasks *tasks, pid_t parent_tid, pid_t pid, pid_t tid, uint64_t time_ns);
void tasks_exec(struct tasks *tasks, pid_t pid, const char *name, uint32_t cpu, uint64_t time_ns);
void tasks_rename(struct tasks *tasks, struct task *task, const char *name, uint64_t time_ns);
void tasks_map(struct tasks *tasks, struct task *task, const struct mapped_file *file,
               uint64_t time_ns);
void tasks_crash(struct tasks *tasks, const struct task *task, int signal,
                 const struct raw_stack *stack, uint64_t time_ns);
void tasks_exit(struct tasks *tasks, struct task *task, uint64_t time_ns);

/* For a caller that has no /proc to ask. The thread must be new; its state is left unknown. */
struct task *tasks_add(struct tasks *tasks, pid_t pid, pid_t tid, const char *name,
                       uint64_t time_ns);

/* `stack` may be NULL. */
void tasks_set_state(struct tasks *tasks, struct task *task, enum thread_state state, uint32_t cpu,
                     const struct raw_stack *stack, uint64_t time_ns);

static inline void tasks_send(const struct tasks *tasks, const struct task *task,
                              const struct event *event)
{
    if (task->is_ignored)
        return;
    sink_send(tasks->out.sink, event);
    if (tasks->observer.accept)
        sink_send(tasks->observer, event);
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
