#include "source/calls/untraced.h"

#include "base/file.h"
#include "base/units.h"
#include "source/calls/planner.h"

/* The loader maps a preloaded library first of all, but it may have to wait for a disk. */
#define LOAD_NS (5 * SECOND)

struct new_program {
    pid_t pid;
    uint64_t exec_ns;
    char name[TASK_NAME_SIZE];
};

static void report(struct untraced *untraced, size_t index)
{
    note_send(untraced->notes,
              "the calls in %s are not traced: it did not load the tracer, which takes a 64-bit "
              "program that is linked dynamically with glibc, and LD_PRELOAD in its environment",
              untraced->programs.items[index].name);
    vec_remove(&untraced->programs, index, 1);
}

static bool has_tracer(const struct process *process)
{
    vec_each (mapping, &process->code.space)
        if (strcmp(path_base(mapping->module->path), TRACER_FILE) == 0)
            return true;
    return false;
}

void untraced_follow(struct untraced *untraced, const struct task_change *change)
{
    const struct process *process = change->task->process;
    bool is_over =
        change->kind == TASK_EXEC || (change->kind == TASK_ENDED && process->thread_count == 1);
    for (size_t i = untraced->programs.count; i--;) {
        if (untraced->programs.items[i].pid != process->pid)
            continue;
        if (has_tracer(process))
            vec_remove(&untraced->programs, i, 1);
        else if (is_over)
            report(untraced, i);
        else if (change->kind == TASK_NAMED)
            memcpy(untraced->programs.items[i].name, process->name, TASK_NAME_SIZE);
    }
    if (change->kind == TASK_EXEC) {
        vec_push(&untraced->programs, (struct new_program){process->pid, change->time_ns, ""});
        memcpy(vec_last(&untraced->programs)->name, process->name, TASK_NAME_SIZE);
    }
}

void untraced_tick(struct untraced *untraced, uint64_t now_ns)
{
    while (untraced->programs.count && untraced->programs.items[0].exec_ns + LOAD_NS < now_ns)
        report(untraced, 0);
}

void untraced_free(struct untraced *untraced)
{
    vec_free(&untraced->programs);
}
