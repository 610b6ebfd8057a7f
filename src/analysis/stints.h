/* Where the time of a trigger's span was spent. A thread's span is one stint, on that thread. A
 * goroutine has a stint on each thread that runs it, and others while it is parked or runnable. */
#pragma once

#include "event/event.h"

struct stint {
    struct range range;
    enum thread_state state; /* As in struct event_stint. THREAD_UNKNOWN where nothing is known. */
    uint32_t thread;         /* In which the index has the rest; 0 unless THREAD_RUNNING. */
    uint32_t stack;
};

NAMED_VEC(stints, struct stint);

/* Keeps an EVENT_STINT, up to a bound. */
void stints_log(struct event_list *log, const struct event *event);

/* They cover the trigger's span, in order. The caller frees the list. */
struct stints stints_of(const struct event_list *log, const struct event *trigger);
