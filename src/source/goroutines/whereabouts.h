/* Where one goroutine has been during its open spans, as a list of stints. It is made from
 * sightings, which are a sampling period apart on a thread, and a tick or more apart off one. A
 * short gap between two sightings goes to the likelier side, and a long one is left unknown.
 * All zeros is a goroutine that has not been seen. */
#pragma once

#include "code/unwind/unwind.h"
#include "trigger/triggers.h"

struct sighting {
    enum thread_state state;       /* As in struct event_stint. */
    pid_t tid;                     /* If it is THREAD_RUNNING. */
    const struct raw_stack *stack; /* If it is THREAD_BLOCKED, or NULL if that has not changed. */
    uint64_t since_ns, time_ns;    /* It is taken to have been there for at least this stretch. */
};

struct kept_stint {
    uint64_t start_ns;
    enum thread_state state;
    pid_t tid;
    struct raw_stack stack; /* It owns the frames, and retains their modules. */
};

struct whereabouts {
    VEC(struct kept_stint) stints;
    uint64_t dropped_count; /* So many came before those. */
    uint64_t seen_ns;

    /* If not 0, its thread then went to sleep or ran another, so it may have left. For the owner to
     * set, and to clear if the sleep proves to be the goroutine's own. */
    uint64_t left_ns;
};

/* `margin_ns` is how long it stays on a thread, on average, after it was last seen there. */
void whereabouts_add(struct whereabouts *where, struct sighting sighting, uint64_t margin_ns);

/* Forgets all stints. It can then be used again. */
void whereabouts_clear(struct whereabouts *where);

/* The thread that it was last seen on, or 0 if that was off any. */
static inline pid_t whereabouts_thread(const struct whereabouts *where)
{
    return where->stints.count ? vec_last(&where->stints)->tid : 0;
}

/* Sends the stints that a span that has fired still lacks. `*sent_count` starts at 0. */
void whereabouts_send(const struct whereabouts *where, const struct span *span, struct sink sink,
                      uint64_t *sent_count);
