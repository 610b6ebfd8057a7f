#include "source/waits/held.h"

#include "code/module.h"

struct held_stack {
    struct raw_stack stack;
    struct frame frames[];
};

const struct raw_stack *stack_retain(const struct raw_stack *stack)
{
    struct held_stack *copy = must_calloc(1, sizeof *copy + stack->depth * sizeof *copy->frames);
    copy->stack = (struct raw_stack){copy->frames, stack->depth, stack->complete};
    for (size_t i = 0; i < stack->depth; i++) {
        copy->frames[i] = stack->frames[i];
        if (copy->frames[i].module)
            module_retain(copy->frames[i].module);
    }
    return &copy->stack;
}

void stack_release(const struct raw_stack *stack)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        module_release(stack->frames[i].module);
    free((void *)stack);
}

static const char **text_of(struct event *event)
{
    return event->type == EVENT_WAIT_OBJECT ? &event->object.name : &event->wake.waker.name;
}

void held_add(struct held_events *held, const struct event *event, uint64_t serial)
{
    vec_push(&held->list, (struct held_event){*event, serial});
    struct event *copy = &vec_last(&held->list)->event;
    if (copy->raw_stack)
        copy->raw_stack = stack_retain(copy->raw_stack);
    if (*text_of(copy))
        *text_of(copy) = must_strdup(*text_of(copy));
}

void held_drop_first(struct held_events *held)
{
    struct event *event = &held->list.items[held->first++].event;
    stack_release(event->raw_stack);
    free((void *)*text_of(event));
    if (held->first == held->list.count)
        held->first = held->list.count = 0;
}

void held_free(struct held_events *held)
{
    while (held_first(held, UINT64_MAX))
        held_drop_first(held);
    vec_free(&held->list);
}
