/* Events about waits that have been read, until it is known that each wait outlasted its read. */
#pragma once

#include "event/event.h"

struct held_event {
    struct event event; /* Its time is when the read was over. It owns what it points to. */
    uint64_t serial;    /* Which wait it is about. */
};

/* Oldest first. All zeros is an empty one. */
struct held_events {
    VEC(struct held_event) list;
    size_t first;
};

/* Copies a wait's stack, object or blocker. */
void held_add(struct held_events *held, const struct event *event, uint64_t serial);

/* The oldest, if its read was over by that time. Otherwise NULL. */
static inline struct held_event *held_first(const struct held_events *held, uint64_t time_ns)
{
    struct held_event *first =
        held->first < held->list.count ? &held->list.items[held->first] : NULL;
    return first && first->event.time_ns <= time_ns ? first : NULL;
}

void held_drop_first(struct held_events *held);
void held_free(struct held_events *held);

/* A copy that outlasts its process, because it retains its modules. The second accepts NULL. */
const struct raw_stack *stack_retain(const struct raw_stack *stack);
void stack_release(const struct raw_stack *stack);
