/* What a thread does between the calls of a function: where it sleeps, and for how long. */
#pragma once

#include "event/event.h"

#define REMEMBERED_SLEEPS 4

/* What is known of one thread's dealings with one trigger's function. */
struct habit {
    /* Hashes of the stacks of its latest sleeps outside the function. */
    uint64_t sleeps[REMEMBERED_SLEEPS];
    size_t sleep_count;

    /* Once it has slept twice at one of those places: a hash of that stack's root. The loader's
     * stacks have another root than the program's, so its sleeps tell nothing about later calls. */
    uint64_t root;

    uint64_t idle_ns; /* How long it has slept at places where it had slept before. */
    bool is_idle;     /* Its latest sleep outside is at such a place. */

    bool may_be_hidden;  /* Its last stack with no call was cut, or had a frame with no name yet. */
    bool sleeps_outside; /* It is asleep there now. */
    uint64_t outside_until_ns; /* No call can have begun before this. */
    uint64_t preempted_at_ns;  /* If not 0, it has been waiting for a CPU since then. */
    uint64_t preempted_ns;     /* How long it has done so since its last stack. */
    uint64_t cut_since_ns;     /* If not 0, its stacks have been too deep to copy since then. */
    uint64_t inside_ns;        /* When its last call was last seen. */
    uint64_t inlined_since_ns; /* If not 0, stacks have shown it inlined from then to inside_ns. */
    uint64_t doubted_until_ns; /* A wait that seems to have begun before this may not have. */
    uint64_t watched_ns;       /* When a watch was last set on a call. */
};

uint64_t hash_frames(const struct frame *frames, size_t count);
uint64_t hash_root(const struct raw_stack *stack);

/* The thread sleeps outside the function, with this stack. */
void habit_add_sleep(struct habit *habit, const struct raw_stack *stack);

/* Takes an EVENT_STATE. */
void habit_change_state(struct habit *habit, const struct event *event);
