/* The functions of language runtimes that say more than "running" or "blocked on a futex". */
#pragma once

#include "event/catalog.h"

enum runtime_role {
    RUNTIME_WORK, /* The words take the place of "running": "collecting garbage". */

    /* For these, the words name what a thread waits on, and begin with "the" or "a". */
    RUNTIME_LOCK, /* Threads take turns to hold it, and a wait that times out is begun again. */
    RUNTIME_WAIT,
};

struct runtime_frame {
    const char *function; /* A pattern, as for fnmatch(). */
    enum runtime_role role;
    const char *words;
};

/* The row for the stack's innermost frame that has one, or NULL. The first looks at the rows for
 * work, and the second at the others. */
const struct runtime_frame *runtime_work_in(const struct catalog *catalog, uint32_t stack);
const struct runtime_frame *runtime_wait_in(const struct catalog *catalog, uint32_t stack);
