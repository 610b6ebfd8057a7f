/* What readers need to know of a trigger's events. */
#pragma once

#include "event/event.h"

#define MAX_TRIGGERS 8

/* Pairs a trigger's event with its end. */
static inline uint64_t trigger_key(const struct event *event)
{
    return event->trigger.index << 32 | (uint32_t)event->tid;
}

/* From the start of a trigger's cause to its end, once a timeline has measured it. */
static inline struct range trigger_span(const struct event *event)
{
    return (struct range){event->time_ns - event->trigger.lead_ns,
                          event->time_ns - event->trigger.lead_ns + event->dur_ns};
}
