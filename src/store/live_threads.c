#include "store/live_threads.h"

#include <stdio.h>

#include "base/procfs.h"

struct live_thread {
    pid_t pid;
    char name[TASK_NAME_SIZE], process_name[TASK_NAME_SIZE];
    enum thread_state state;
    uint32_t cpu, stack;
};

void live_threads_update(struct map *live, const struct event *event, uint32_t stack)
{
    if (event->type > EVENT_WAIT_STACK)
        return;
    struct live_thread *thread = map_object(live, (uint32_t)event->tid, sizeof *thread);
    thread->pid = event->pid;
    if (event->type == EVENT_THREAD) {
        snprintf(thread->name, sizeof thread->name, "%s", event->rename.name);
        snprintf(thread->process_name, sizeof thread->process_name, "%s",
                 event->rename.process_name);
    } else if (event->type == EVENT_WAIT_STACK) {
        thread->stack = stack;
    } else if (event->state.state == THREAD_GONE) {
        map_remove(live, (uint32_t)event->tid);
        free(thread);
    } else {
        thread->state = event->state.state;
        thread->cpu = event->cpu;
        thread->stack = stack;
    }
}

void live_threads_carry(struct map *live, const struct chunk_builder *previous,
                        struct chunk_builder *next)
{
    struct frame_list frames = {0};
    map_each (entry, live) {
        struct live_thread *thread = entry->pointer;
        pid_t tid = (pid_t)entry->key;
        chunk_builder_add(next, &(struct event){.type = EVENT_THREAD,
                                                .pid = thread->pid,
                                                .tid = tid,
                                                .rename.name = thread->name,
                                                .rename.process_name = thread->process_name});
        struct raw_stack stack = chunk_builder_stack(previous, thread->stack, &frames);
        thread->stack =
            chunk_builder_add(next, &(struct event){.type = EVENT_STATE,
                                                    .pid = thread->pid,
                                                    .tid = tid,
                                                    .cpu = thread->cpu,
                                                    .state.state = thread->state,
                                                    .open_start = true,
                                                    .raw_stack = thread->stack ? &stack : NULL});
    }
    vec_free(&frames);
}
