/* A site is one place in a process where a trigger wants a hardware breakpoint. Child processes
 * inherit the breakpoint, and share the site. */
#pragma once

#include "base/vec.h"
#include "code/symbols/function_reach.h"
#include "source/perf/rings/event_set.h"
#include "trigger/points/point.h"

enum site_role {
    SITE_CALL,  /* The entry of a function whose calls are timed. */
    SITE_HIT,   /* Reaching it fires the trigger. */
    SITE_BEGIN, /* The A of A..B. */
    SITE_END,   /* The B. */
    SITE_SWAP,  /* The entry of a function that ends a frame. */
};

#define NOT_ARMED UINT64_MAX

struct site {
    size_t trigger;
    enum site_role role;
    uint64_t address;            /* In the process. */
    struct location location;    /* It owns the arguments. */
    struct function_reach reach; /* Of the function that it is in. */
    unsigned references;
    bool is_in_go; /* Its hits are a goroutine's, and a function's come at its call point. */

    struct event_set events;
    bool is_closed;     /* Its events are, while its trigger is off. */
    uint64_t placed_ns; /* Processes forked after this have what the site has. 0 until then. */
    uint64_t armed_ns;  /* Since when it has had a breakpoint, or NOT_ARMED. */
    unsigned attempts;  /* At getting one. */

    /* When a function has more instances than there are breakpoints, these decide which have one.
     * The second is the start of the oldest call that needs it during this tick, or 0. */
    uint64_t used_ns, wanted_since_ns;

    bool holds_whole_span; /* SITE_BEGIN: the span seems to end in the same call of its function. */
};

NAMED_VEC(site_list, struct site *);

void site_release(struct site *site);

static inline bool site_is_armed(const struct site *site)
{
    return site->armed_ns != NOT_ARMED;
}

static inline bool site_is_at(const struct site *site, const struct frame *frame)
{
    return frame->module == site->reach.module && frame->address == site->location.address;
}

/* That leaves out the first instruction, where a new call's hit has yet to be reported. */
static inline bool site_has_in_body(const struct site *site, const struct frame *frame)
{
    const struct code_range *body = &site->location.function;
    return frame->module == site->reach.module && frame->address > body->start &&
           frame->address - body->start < body->size;
}

/* Sets a breakpoint in each thread of the process. On failure errno says why. */
int breakpoint_open(struct event_set *events, pid_t pid, const struct perf_event_attr *attr,
                    const struct ring_set *ring_set);

/* Gives it other attributes. */
void breakpoint_move(const struct event_set *events, const struct perf_event_attr *attr);

/* Takes the breakpoint away from one site, and gives it to another, whose attributes these are. */
void site_move_breakpoint(struct site *from, struct site *to, const struct perf_event_attr *attr);
