/* What readers need to know of a trigger's events. */
#pragma once

#include "event/event.h"

#define MAX_TRIGGERS 8

enum trigger_kind {
    TRIGGER_CALL,  /* A function is called. */
    TRIGGER_SLOW,  /* One call of it, or one zone, lasts too long. */
    TRIGGER_BUSY,  /* A thread goes too long without sleeping. */
    TRIGGER_FRAME, /* A frame lasts too long. */
};

/* An event's `kind`. */
static inline const char *trigger_kind_name(enum trigger_kind kind)
{
    static const char *const names[] = {"call", "slow", "busy", "frame"};
    return names[kind];
}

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
