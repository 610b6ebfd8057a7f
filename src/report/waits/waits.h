/* Where threads blocked, and who woke them there. */
#pragma once

#include "analysis/rows.h"

struct wait_site {
    uint32_t stack; /* Without kernel frames; 0 for the waits that have no stack. */
    uint64_t count, blocked_ns, longest_ns;
    uint32_t longest_thread;
    struct wakers wakers; /* Those who ended the most blocked time come first. */
};

struct waits {
    TABLE_OF(struct wait_site); /* The most blocked time first. */
    bool is_first_notable;      /* It is not negligible beside the running time. */
};
