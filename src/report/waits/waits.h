/* Where threads blocked, on what, and who was on the other side. */
#pragma once

#include "analysis/rows.h"

struct object_total {
    struct wait_object object;
    uint64_t count, blocked_ns;
};

struct wait_site {
    uint32_t stack; /* Without kernel frames; 0 for the waits that have no stack. */
    uint64_t count, blocked_ns, longest_ns;
    uint32_t longest_thread;

    /* Each list has the most blocked time first. Blockers are of the waits with no known waker. */
    struct wakers wakers, blockers;
    struct {
        TABLE_OF(struct object_total);
    } objects;

    bool is_idle; /* Threads wait here for work. */

    struct tallies threads;
    uint64_t held_up_ns; /* Spent on things that are never idleness, such as a disk. */
};

struct waits {
    TABLE_OF(struct wait_site);           /* The most blocked time first. */
    VEC(const struct wait_site *) ranked; /* The same, but with idle ones after notable others. */
    bool is_first_notable;                /* It is not negligible beside the running time. */
};
