/* Fires --on-busy: for a thread that has gone too long without sleeping, whether it was running or
 * waiting for a CPU. It needs only thread states, from any source. */
#pragma once

#include "base/map.h"
#include "event/trigger.h"

struct busy_watch {
    const struct trigger_list *triggers;
    size_t index; /* Of its trigger. */
    struct sink sink;
    uint64_t from_ns; /* Time before this does not count. */
    struct map awake; /* By tid. */
};

void busy_watch_observe(struct busy_watch *watch, const struct event *event);
void busy_watch_tick(struct busy_watch *watch, uint64_t now_ns);
void busy_watch_free(struct busy_watch *watch);
