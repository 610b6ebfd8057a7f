#include "source/waits/blockers/thread_ids.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_ID (1 << 22)

uint32_t thread_inner_id(pid_t tid)
{
    struct procfs_status status;
    return procfs_status(tid, &status) ? (uint32_t)procfs_inner_id(&status, "NSpid", NULL) : 0;
}

static uint64_t namespace_of(pid_t tid)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/ns/pid", tid);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

uint64_t namespace_of_process(struct survey *survey, pid_t pid)
{
    struct surveyed_process *process = survey_process(survey, pid);
    if (!process->pid_namespace)
        process->pid_namespace = namespace_of(pid);
    return process->pid_namespace;
}

/* A process whose main thread has ended shows no namespace, and is searched like a nested one. */
static bool is_nested(struct survey *survey, pid_t pid)
{
    return namespace_of_process(survey, pid) != namespace_of_process(survey, getpid());
}

static bool is_thread_of(const struct survey *survey, pid_t pid, pid_t tid)
{
    const struct task *task = tasks_find(survey->tasks, tid);
    if (task)
        return task->process->pid == pid;
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/task/%d", pid, tid);
    return access(path, F_OK) == 0;
}

/* Reads the inner id of each thread that it has not met. */
static void learn_ids(struct surveyed_process *process, pid_t pid)
{
    struct pid_list tids = {0};
    procfs_threads(pid, &tids);
    vec_each (tid, &tids) {
        uint32_t id = map_number(&process->inner_ids, (uint32_t)*tid) ? 0 : thread_inner_id(*tid);
        if (id) {
            map_set_number(&process->inner_ids, (uint32_t)*tid, id);
            map_set_number(&process->outer_tids, id, (uint32_t)*tid);
        }
    }
    vec_free(&tids);
}

pid_t thread_in_process(struct survey *survey, pid_t pid, uint32_t inner_id)
{
    if (!inner_id || inner_id > LARGEST_ID)
        return 0;
    pid_t tid = (pid_t)inner_id;
    if (is_nested(survey, pid)) {
        struct surveyed_process *process = survey_process(survey, pid);
        if (!map_number(&process->outer_tids, inner_id))
            learn_ids(process, pid);
        tid = (pid_t)map_number(&process->outer_tids, inner_id);
    }
    return tid && is_thread_of(survey, pid, tid) ? tid : 0;
}

pid_t thread_in_namespace(struct survey *survey, pid_t pid, uint32_t inner_id)
{
    if (inner_id > LARGEST_ID)
        return 0;
    if (!is_nested(survey, pid))
        return (pid_t)inner_id;
    uint64_t wanted = namespace_of_process(survey, pid);
    map_each (entry, &survey->tasks->processes) {
        pid_t other = (pid_t)entry->key;
        pid_t tid = wanted && namespace_of_process(survey, other) == wanted
                        ? thread_in_process(survey, other, inner_id)
                        : 0;
        if (tid)
            return tid;
    }
    return 0;
}

pid_t only_thread(pid_t pid)
{
    struct procfs_task task;
    return procfs_live_task(pid, pid, &task) && task.thread_count == 1 ? pid : 0;
}
