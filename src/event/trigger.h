/* What a user asks the recorder to wait for. */
#pragma once

#include "event/event.h"

#define MAX_TRIGGERS 8

enum trigger_kind {
    TRIGGER_CALL,  /* A function is called. */
    TRIGGER_SLOW,  /* One call of it, or one zone, lasts too long. */
    TRIGGER_BUSY,  /* A thread goes too long without sleeping. */
    TRIGGER_FRAME, /* A frame lasts too long. */
};

struct trigger_spec {
    enum trigger_kind kind;
    const char *name; /* The function or zone, as the user wrote it. */
    uint64_t threshold_ns;
    bool is_claimed; /* A source times it exactly, so the sampler leaves it alone. */
};

/* Before a name, this says that it is a zone's. */
#define ZONE_PREFIX "zone:"

static inline bool trigger_names_function(const struct trigger_spec *spec)
{
    return spec->kind == TRIGGER_CALL || spec->kind == TRIGGER_SLOW;
}

/* NULL if no zone can set it off. */
static inline const char *trigger_zone_name(const struct trigger_spec *spec)
{
    if (spec->kind != TRIGGER_SLOW)
        return NULL;
    bool has_prefix = strncmp(spec->name, ZONE_PREFIX, strlen(ZONE_PREFIX)) == 0 &&
                      spec->name[strlen(ZONE_PREFIX)] != ':';
    return spec->name + (has_prefix ? strlen(ZONE_PREFIX) : 0);
}

struct trigger_list {
    struct trigger_spec items[MAX_TRIGGERS];
    size_t count;
};

static inline bool triggers_name_functions(const struct trigger_list *triggers)
{
    for (size_t i = 0; i < triggers->count; i++)
        if (trigger_names_function(&triggers->items[i]))
            return true;
    return false;
}

/* An event's `kind`. */
static inline const char *trigger_kind_name(enum trigger_kind kind)
{
    static const char *const names[] = {"call", "slow", "busy", "frame"};
    return names[kind];
}

/* The event for a trigger whose cause began at `start_ns`. An EVENT_TRIGGER_END must follow it. */
static inline struct event trigger_event(const struct trigger_list *triggers, size_t index,
                                         pid_t pid, pid_t tid, uint64_t start_ns)
{
    const struct trigger_spec *spec = &triggers->items[index];
    return (struct event){.type = EVENT_TRIGGER,
                          .time_ns = start_ns + spec->threshold_ns,
                          .trigger.lead_ns = spec->threshold_ns,
                          .trigger.index = index,
                          .pid = pid,
                          .tid = tid,
                          .trigger.name = trigger_zone_name(spec) ?: spec->name,
                          .trigger.kind = trigger_kind_name(spec->kind)};
}

static inline struct event trigger_end_event(size_t index, pid_t pid, pid_t tid, uint64_t time_ns)
{
    return (struct event){.type = EVENT_TRIGGER_END,
                          .time_ns = time_ns,
                          .trigger.index = index,
                          .pid = pid,
                          .tid = tid};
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
