#include "store/live_threads.h"

#include <stdio.h>

#include "base/procfs.h"

struct live_thread {
    pid_t pid;
    char name[TASK_NAME_SIZE], process_name[TASK_NAME_SIZE];
    enum thread_state state;
    uint32_t cpu, stack;
    struct live_object *object; /* Of its wait, or NULL. */
};

/* One allocation, with the texts that the object points to. */
struct live_object {
    struct wait_object object;
    char texts[];
};

static struct live_object *copy_object(struct wait_object object)
{
    size_t syscall_size = object.syscall ? strlen(object.syscall) + 1 : 0;
    size_t name_size = object.name ? strlen(object.name) + 1 : 0;
    struct live_object *copy = must_calloc(1, sizeof *copy + syscall_size + name_size);
    copy->object = object;
    if (object.syscall)
        copy->object.syscall = memcpy(copy->texts, object.syscall, syscall_size);
    if (object.name)
        copy->object.name = memcpy(copy->texts + syscall_size, object.name, name_size);
    return copy;
}

void live_threads_update(struct map *live, const struct event *event, uint32_t stack)
{
    if (event->type > EVENT_WAIT_STACK && event->type != EVENT_WAIT_OBJECT)
        return;
    struct live_thread *thread = map_object(live, (uint32_t)event->tid, sizeof *thread);
    thread->pid = event->pid;
    if (event->type == EVENT_STATE || event->type == EVENT_WAIT_OBJECT) {
        free(thread->object);
        thread->object = NULL;
    }
    if (event->type == EVENT_THREAD) {
        snprintf(thread->name, sizeof thread->name, "%s", event->rename.name);
        snprintf(thread->process_name, sizeof thread->process_name, "%s",
                 event->rename.process_name);
    } else if (event->type == EVENT_WAIT_STACK) {
        thread->stack = stack;
    } else if (event->type == EVENT_WAIT_OBJECT) {
        thread->object = copy_object(event->object);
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
        if (thread->object)
            chunk_builder_add(next, &(struct event){.type = EVENT_WAIT_OBJECT,
                                                    .pid = thread->pid,
                                                    .tid = tid,
                                                    .open_start = true,
                                                    .object = thread->object->object});
    }
    vec_free(&frames);
}

void live_threads_free(struct map *live)
{
    map_each (entry, live) {
        struct live_thread *thread = entry->pointer;
        free(thread->object);
        free(thread);
    }
    map_free(live);
}
