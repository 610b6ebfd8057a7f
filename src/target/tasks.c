#include "target/tasks.h"

#include <sched.h>
#include <stdio.h>

#include "base/units.h"

void tasks_init(struct tasks *tasks, struct task_outputs out, clockid_t clock)
{
    *tasks = (struct tasks){.out = out, .clock = clock, .modules = module_cache_new()};
}

static void tell(const struct tasks *tasks, const struct task *task, uint64_t time_ns,
                 struct task_change change)
{
    change.task = task;
    change.time_ns = time_ns;
    if (tasks->out.listen)
        tasks->out.listen(tasks->out.context, &change);
}

static void process_free(struct process *process)
{
    process_code_free(&process->code);
    free(process);
}

void tasks_free(struct tasks *tasks)
{
    map_each (entry, &tasks->processes)
        process_free(entry->pointer);
    map_free_objects(&tasks->threads);
    map_free(&tasks->processes);
    module_cache_free(tasks->modules);
}

/* A process that is new takes the thread's name. */
static struct task *add_task(struct tasks *tasks, pid_t pid, pid_t tid, const char *name)
{
    struct process *process = tasks_find_process(tasks, pid);
    if (!process) {
        process = must_calloc(1, sizeof *process);
        process->pid = pid;
        snprintf(process->name, sizeof process->name, "%s", name);
        map_set_pointer(&tasks->processes, (uint32_t)pid, process);
    }
    process->thread_count++;
    struct task *task = must_calloc(1, sizeof *task);
    task->tid = tid;
    task->process = process;
    task->is_ignored = tasks->shows;
    map_set_pointer(&tasks->threads, (uint32_t)tid, task);
    return task;
}

static void send_name(const struct tasks *tasks, const struct task *task, uint64_t time_ns)
{
    struct event event = task_event(task, EVENT_THREAD, time_ns);
    event.rename.name = task->name;
    event.rename.process_name = task->process->name;
    tasks_send(tasks, task, &event);
    tell(tasks, task, time_ns, (struct task_change){.kind = TASK_NAMED});
}

void tasks_rename(struct tasks *tasks, struct task *task, const char *name, uint64_t time_ns)
{
    snprintf(task->name, sizeof task->name, "%s", name);
    /* A program that has threads often renames its main one, and is still the same program. */
    if (task->process->thread_count == 1 && task->tid == task->process->pid)
        snprintf(task->process->name, sizeof task->process->name, "%s", name);
    send_name(tasks, task, time_ns);
}

struct task *tasks_add(struct tasks *tasks, pid_t pid, pid_t tid, const char *name,
                       uint64_t time_ns)
{
    struct task *task = add_task(tasks, pid, tid, name);
    tasks_rename(tasks, task, name, time_ns);
    return task;
}

static void update_visibility(struct tasks *tasks, struct task *task, enum thread_state state,
                              uint32_t cpu, uint64_t time_ns)
{
    bool is_shown = state == THREAD_GONE ? task->was_shown
                                         : tasks->shows(tasks->shows_context, task, state, cpu);
    if (is_shown != task->is_ignored)
        return;
    if (!is_shown) {
        struct event unknown = task_event(task, EVENT_STATE, time_ns);
        tasks_send(tasks, task, &unknown);
    }
    task->is_ignored = !is_shown;
    task->was_shown = true;
    task->state = THREAD_UNKNOWN;
    send_name(tasks, task, time_ns);
}

void tasks_set_state(struct tasks *tasks, struct task *task, enum thread_state state, uint32_t cpu,
                     const struct raw_stack *stack, uint64_t time_ns)
{
    if (tasks->has_lost_states && state != THREAD_GONE && state != THREAD_UNKNOWN)
        return;
    if (tasks->shows)
        update_visibility(tasks, task, state, cpu, time_ns);
    if (task->state == state && (state != THREAD_RUNNING || task->cpu == cpu))
        return;
    if (task->state == THREAD_RUNNING)
        task->cpu_ns += minus(time_ns, task->since_ns);
    task->state = state;
    task->cpu = cpu;
    task->since_ns = time_ns;
    struct event event = task_event(task, EVENT_STATE, time_ns);
    event.state.state = state;
    event.raw_stack = stack;
    tasks_send(tasks, task, &event);
}

void tasks_crash(struct tasks *tasks, const struct task *task, int signal,
                 const struct raw_stack *stack, uint64_t time_ns)
{
    tell(tasks, task, time_ns,
         (struct task_change){TASK_CRASHED, .signal = signal, .stack = stack});
}

void tasks_exit(struct tasks *tasks, struct task *task, uint64_t time_ns)
{
    tasks_set_state(tasks, task, THREAD_GONE, task->cpu, NULL, time_ns);
    tell(tasks, task, time_ns, (struct task_change){.kind = TASK_ENDED});
    map_remove(&tasks->threads, (uint32_t)task->tid);
    if (--task->process->thread_count == 0) {
        map_remove(&tasks->processes, (uint32_t)task->process->pid);
        process_free(task->process);
    }
    free(task);
}

static struct code_request code_request_of(const struct tasks *tasks, const struct task *task)
{
    return (struct code_request){tasks->modules, task->process->pid, task->tid, tasks->clock};
}

static void add_mapping(struct tasks *tasks, struct task *task, const struct mapped_file *file)
{
    struct code_request request = code_request_of(tasks, task);
    const struct module *module = process_code_map(&task->process->code, &request, file);
    if (module->is_from_memory)
        note_send(tasks->out.notes,
                  "cannot open %s, so it was read from memory, which names only the functions "
                  "that it exports; %s",
                  file->path, module_cache_why_unopened(tasks->modules, module));
    if (module->fd < 0 && mapping_has_file(file))
        note_send(tasks->out.notes,
                  "cannot open %s, so its functions have no names and stacks through it "
                  "may be cut; %s",
                  file->path, module_cache_why_unopened(tasks->modules, module));
}

void tasks_map(struct tasks *tasks, struct task *task, const struct mapped_file *file,
               uint64_t time_ns)
{
    const struct mapping *found = address_space_find(&task->process->code.space, file->start);
    struct mapping old = found ? *found : (struct mapping){0};
    add_mapping(tasks, task, file);
    found = address_space_find(&task->process->code.space, file->start);
    /* A JIT makes the same pages executable over and over. */
    if (found && (found->module != old.module || found->bias != old.bias || found->end > old.end))
        tell(tasks, task, time_ns, (struct task_change){.kind = TASK_MAPPED, .mapping = found});
}

struct mapper {
    struct tasks *tasks;
    struct task *task;
};

static void map_one(void *context, const struct mapped_file *file)
{
    const struct mapper *mapper = context;
    add_mapping(mapper->tasks, mapper->task, file);
}

static void map_from_procfs(struct tasks *tasks, struct task *task)
{
    /* Through the thread, because a main thread that has exited shows no mappings. */
    procfs_mappings(task->tid, map_one, &(struct mapper){tasks, task});
}

/* /proc does not tell running from ready to run, but a CPU runs one thread at a time.
 * The next sample or switch corrects a wrong guess. */
static bool cpu_is_taken(const struct tasks *tasks, const struct task *task, uint32_t cpu)
{
    map_each (entry, &tasks->threads) {
        const struct task *other = entry->pointer;
        if (other != task && other->state == THREAD_RUNNING && other->cpu == cpu)
            return true;
    }
    return sched_getcpu() == (int)cpu;
}

/* Without `may_guess`, a thread that is not blocked keeps its state. */
static void adopt(struct tasks *tasks, pid_t pid, pid_t tid, bool may_guess, uint64_t time_ns)
{
    struct procfs_task seen, leader;
    if (!procfs_live_task(pid, tid, &seen))
        return;
    struct task *task = tasks_find(tasks, tid);
    if (!task)
        task = add_task(tasks, pid, tid,
                        tid != pid && procfs_task(pid, pid, &leader) ? leader.name : seen.name);
    bool is_unmapped = !task->process->code.space.count;
    if (is_unmapped)
        map_from_procfs(tasks, task);
    tasks_rename(tasks, task, seen.name, time_ns);
    if (seen.state != 'R')
        tasks_set_state(tasks, task, THREAD_BLOCKED, seen.cpu, NULL, time_ns);
    else if (may_guess)
        tasks_set_state(tasks, task,
                        cpu_is_taken(tasks, task, seen.cpu) ? THREAD_PREEMPTED : THREAD_RUNNING,
                        seen.cpu, NULL, time_ns);
    tell(tasks, task, time_ns, (struct task_change){TASK_FOUND, .has_new_space = is_unmapped});
}

void tasks_adopt(struct tasks *tasks, pid_t pid, pid_t tid, uint64_t time_ns)
{
    adopt(tasks, pid, tid, true, time_ns);
}

static void adopt_processes(struct tasks *tasks, const struct pid_list *pids, bool may_guess,
                            uint64_t time_ns)
{
    struct pid_list tids = {0};
    vec_each (pid, pids) {
        tids.count = 0;
        procfs_threads(*pid, &tids);
        vec_each (tid, &tids)
            adopt(tasks, *pid, *tid, may_guess, time_ns);
    }
    vec_free(&tids);
}

void tasks_adopt_processes(struct tasks *tasks, const struct pid_list *pids, uint64_t time_ns)
{
    adopt_processes(tasks, pids, true, time_ns);
}

/* Ends the threads that `doomed` picks. */
static void exit_where(struct tasks *tasks, bool (*doomed)(const struct task *task, pid_t pid),
                       pid_t pid, uint64_t time_ns)
{
    struct pid_list tids = {0};
    map_each (entry, &tasks->threads)
        if (doomed(entry->pointer, pid))
            vec_push(&tids, (pid_t)entry->key);
    vec_each (tid, &tids)
        tasks_exit(tasks, tasks_find(tasks, *tid), time_ns);
    vec_free(&tids);
}

static bool has_ended(const struct task *task, pid_t unused)
{
    (void)unused;
    return !procfs_live_task(task->process->pid, task->tid, &(struct procfs_task){0});
}

void tasks_lose_states(struct tasks *tasks, uint64_t time_ns)
{
    map_each (entry, &tasks->threads) {
        struct task *task = entry->pointer;
        tasks_set_state(tasks, task, THREAD_UNKNOWN, task->cpu, NULL, time_ns);
    }
    tasks->has_lost_states = true;
}

void tasks_resync(struct tasks *tasks, uint64_t time_ns)
{
    bool may_guess = !tasks->has_lost_states;
    tasks->has_lost_states = false;
    exit_where(tasks, has_ended, 0, time_ns);
    struct pid_list pids = {0};
    map_each (entry, &tasks->processes) {
        address_space_clear(&((struct process *)entry->pointer)->code.space);
        vec_push(&pids, (pid_t)entry->key);
    }
    procfs_add_descendants(&pids);
    adopt_processes(tasks, &pids, may_guess, time_ns);
    vec_free(&pids);
}

static void inherit_code(struct tasks *tasks, struct task *task, struct process *parent,
                         uint64_t time_ns)
{
    struct code_request request = code_request_of(tasks, task);
    process_code_fork(&task->process->code, tasks->is_recorded ? NULL : &request, &parent->code,
                      parent->pid, time_ns);
}

void tasks_fork(struct tasks *tasks, pid_t parent_tid, pid_t pid, pid_t tid, uint64_t time_ns)
{
    const struct task *parent = tasks_find(tasks, parent_tid);
    struct task_change birth = {.kind = TASK_BORN,
                                .parent =
                                    parent && parent->process->pid != pid ? parent->process : NULL};
    struct task *task = tasks_find(tasks, tid);
    if (!task) {
        const char *name = parent ? parent->name : "";
        task = add_task(tasks, pid, tid, name);
        birth.has_new_space = !task->process->code.space.count;
        if (birth.has_new_space && birth.parent)
            inherit_code(tasks, task, parent->process, time_ns);
        else if (birth.has_new_space && !tasks->is_recorded)
            map_from_procfs(tasks, task);
        tasks_rename(tasks, task, name, time_ns);
        tasks_set_state(tasks, task, THREAD_PREEMPTED, parent ? parent->cpu : 0, NULL, time_ns);
    }
    tell(tasks, task, time_ns, birth);
}

static bool is_other_thread_of(const struct task *task, pid_t pid)
{
    return task->process->pid == pid && task->tid != pid;
}

void tasks_exec(struct tasks *tasks, pid_t pid, const char *name, uint32_t cpu, uint64_t time_ns)
{
    /* Whichever thread called exec goes on as the main one, and its old id just vanishes. */
    struct task *task = tasks_find(tasks, pid);
    if (!task)
        task = add_task(tasks, pid, pid, name);
    if (task->process->thread_count > 1)
        exit_where(tasks, is_other_thread_of, pid, time_ns);
    process_code_exec(&task->process->code);
    task->is_in_exec = true;
    tasks_rename(tasks, task, name, time_ns);
    tasks_set_state(tasks, task, THREAD_RUNNING, cpu, NULL, time_ns);
    tell(tasks, task, time_ns, (struct task_change){.kind = TASK_EXEC});
}
