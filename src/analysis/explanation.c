#include "analysis/explanation.h"

/* The part of the stack from the outermost call of `function` down; or all of it, if that is not
 * there. */
static uint32_t from_function(struct catalog *catalog, uint32_t stack, uint32_t function)
{
    struct stack_path path = {0};
    catalog_path(catalog, stack, &path);
    uint32_t part = 0;
    vec_each (node, &path)
        if (part || catalog->stacks.items[*node].function == function)
            part = catalog_stack(catalog, part, catalog->stacks.items[*node].function);
    vec_free(&path);
    return part ?: stack;
}

static void accept(void *context, const struct event *event)
{
    struct explanation *explanation = context;
    struct catalog *catalog = explanation->catalog;
    const struct event *trigger = &explanation->trigger;
    if (event->type == EVENT_SLICE) {
        struct event slice = *event;
        slice.pid = slice.pid ?: catalog->tracks.items[slice.slice.track].pid;
        gpu_waits_add(&explanation->gpu_waits, &slice, trigger->pid, trigger->thread);
        if (slice.slice.kind == SLICE_GPU ? slice.pid == trigger->pid
                                          : slice.thread == trigger->thread)
            slice_totals_add(&explanation->summary.slices, &slice);
        return;
    }
    if (event->thread != trigger->thread)
        return;
    gpu_waits_add(&explanation->gpu_waits, event, trigger->pid, trigger->thread);
    bool is_blocked = event->type == EVENT_STATE && event->state.state == THREAD_BLOCKED;
    if (event->type == EVENT_STATE)
        explanation->state_ns[event->state.state] += event->dur_ns;
    if (event->type != EVENT_SAMPLE && !is_blocked)
        return;
    struct event own = *event;
    own.stack = is_blocked ? catalog_user_stack(catalog, event->stack) : event->stack;
    if (explanation->trigger.stack)
        own.stack = from_function(catalog, own.stack,
                                  catalog->stacks.items[explanation->trigger.stack].function);
    if (is_blocked)
        own.stack = catalog_blocked_stack(catalog, own.stack);
    sink_send(summary_sink(&explanation->summary), &own);
}

struct sink explanation_sink(struct explanation *explanation)
{
    return (struct sink){accept, explanation};
}

void explanation_free(struct explanation *explanation)
{
    summary_free(&explanation->summary);
    gpu_waits_free(&explanation->gpu_waits);
}
