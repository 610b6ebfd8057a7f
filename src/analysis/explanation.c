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
    if (event->thread != explanation->trigger.thread)
        return;
    bool is_blocked = event->type == EVENT_STATE && event->state == THREAD_BLOCKED;
    if (event->type == EVENT_STATE)
        explanation->state_ns[event->state] += event->dur_ns;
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
