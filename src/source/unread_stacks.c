#include "source/unread_stacks.h"

#include "base/units.h"

/* A recording begins anew each time that the recorder has held its command up. */
static void follow_beginning(struct unread_stacks *unread)
{
    if (unread->began_ns != unread->info->began_ns)
        unread->count = 0;
    unread->began_ns = unread->info->began_ns;
}

static void accept_event(void *context, const struct event *event)
{
    struct unread_stacks *unread = context;
    sink_send(unread->next, event);
    struct task *task = event->type == EVENT_STATE || event->type == EVENT_WAIT_STACK
                            ? tasks_find(unread->tasks, event->tid)
                            : NULL;
    if (!task)
        return;
    /* A wait that ends in any other state was not seen to end. */
    bool is_awake = event->type == EVENT_STATE && (event->state.state == THREAD_RUNNING ||
                                                   event->state.state == THREAD_PREEMPTED);
    follow_beginning(unread);
    if (is_awake && unread->began_ns && task->stackless_since_ns > unread->began_ns &&
        event->time_ns >= task->stackless_since_ns + MILLISECOND)
        unread->count++;
    bool lacks_stack = event->type == EVENT_STATE && event->state.state == THREAD_BLOCKED &&
                       !event->raw_stack && task->process->code.space.count;
    task->stackless_since_ns = lacks_stack ? event->time_ns : 0;
}

void unread_stacks_start(struct unread_stacks *unread, const struct source_host *host)
{
    struct tasks *tasks = target_tasks(host->target);
    *unread = (struct unread_stacks){tasks, host->info, .next = tasks->out.sink};
    tasks->out.sink = (struct sink){accept_event, unread};
}

void unread_stacks_stop(struct unread_stacks *unread)
{
    if (unread->tasks)
        unread->tasks->out.sink = unread->next;
}

void unread_stacks_send(struct unread_stacks *unread, uint64_t now_ns, bool is_flush)
{
    if (unread->info)
        follow_beginning(unread);
    if (!unread->count || (!is_flush && now_ns - unread->sent_at_ns < SECOND))
        return;
    loss_send(unread->next, now_ns, unread->count, LOSS_OF_WAIT_STACKS);
    unread->count = 0;
    unread->sent_at_ns = now_ns;
}
