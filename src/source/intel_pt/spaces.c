#include "source/intel_pt/spaces.h"

#include "base/units.h"

/* A process that has made this many more mappings than it has starts again from those. */
#define MAX_STALE_MAPPINGS 16384

/* Each keeps files open. A build may end thousands in a moment. */
#define MAX_ENDED_PROCESSES 1024

struct dated_mapping {
    struct mapping mapping;
    uint64_t time_ns;
};

struct space_history {
    VEC(struct dated_mapping) mappings;
    uint64_t ended_ns;
};

static void clear(struct space_history *history)
{
    vec_each (dated, &history->mappings)
        module_release(dated->mapping.module);
    vec_free(&history->mappings);
}

static struct space_history *history_of(struct pt_spaces *spaces, pid_t pid)
{
    struct space_history *history = map_object(&spaces->processes, (uint32_t)pid, sizeof *history);
    history->ended_ns = 0;
    return history;
}

static void add(struct space_history *history, struct mapping mapping, uint64_t time_ns)
{
    module_retain(mapping.module);
    vec_push(&history->mappings, (struct dated_mapping){mapping, time_ns});
}

void pt_spaces_follow(struct pt_spaces *spaces, const struct task_change *change)
{
    if (!change->has_new_space && change->kind != TASK_MAPPED)
        return;
    const struct process *process = change->task->process;
    /* A process that is met for the first time may have been in the trace for a while. */
    bool is_undated = change->kind == TASK_FOUND && !pt_spaces_has(spaces, process->pid);
    struct space_history *history = history_of(spaces, process->pid);
    bool is_stale = history->mappings.count > process->code.space.count + MAX_STALE_MAPPINGS;
    if (is_stale)
        clear(history);
    if (is_stale || change->has_new_space)
        vec_each (mapping, &process->code.space)
            add(history, *mapping, is_undated ? 0 : change->time_ns);
    else
        add(history, *change->mapping, change->time_ns);
}

static void forget(struct pt_spaces *spaces, pid_t pid)
{
    struct space_history *history = map_pointer(&spaces->processes, (uint32_t)pid);
    clear(history);
    free(history);
    map_remove(&spaces->processes, (uint32_t)pid);
}

static int latest_first(const void *left, const void *right)
{
    return ORDER(((const struct map_entry *)right)->number,
                 ((const struct map_entry *)left)->number);
}

void pt_spaces_sweep(struct pt_spaces *spaces, const struct tasks *tasks, uint64_t now_ns,
                     uint64_t keep_ns)
{
    VEC(struct map_entry) ended = {0};
    map_each (entry, &spaces->processes) {
        struct space_history *history = entry->pointer;
        if (tasks_find_process(tasks, (pid_t)entry->key))
            continue;
        history->ended_ns = history->ended_ns ?: now_ns;
        vec_push(&ended, (struct map_entry){.key = entry->key, .number = history->ended_ns});
    }
    vec_sort(&ended, latest_first);
    for (size_t i = 0; i < ended.count; i++)
        if (i >= MAX_ENDED_PROCESSES || minus(now_ns, ended.items[i].number) > keep_ns)
            forget(spaces, (pid_t)ended.items[i].key);
    vec_free(&ended);
}

static void describe(const struct pt_spaces *spaces, pid_t pid, struct map *done,
                     struct pt_capture *capture)
{
    const struct space_history *history = map_pointer(&spaces->processes, (uint32_t)pid);
    if (!history || map_number(done, (uint32_t)pid))
        return;
    map_set_number(done, (uint32_t)pid, 1);
    vec_each (dated, &history->mappings) {
        const struct mapping *mapping = &dated->mapping;
        uint32_t binary = pt_capture_binary(capture, mapping->module);
        vec_push(&capture->mappings, (struct pt_mapping){pid, dated->time_ns, mapping->start,
                                                         mapping->end, mapping->bias, binary});
    }
}

void pt_spaces_describe(const struct pt_spaces *spaces, struct pt_capture *capture)
{
    struct map done = {0};
    vec_each (trace, &capture->traces)
        describe(spaces, trace->pid, &done, capture);
    vec_each (change, &capture->switches)
        describe(spaces, change->pid, &done, capture);
    map_free(&done);
}

void pt_spaces_free(struct pt_spaces *spaces)
{
    map_each (entry, &spaces->processes) {
        clear(entry->pointer);
        free(entry->pointer);
    }
    map_free(&spaces->processes);
}
