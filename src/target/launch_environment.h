/* The variables that a launched command gets, besides the recorder's own. All zeros is none. */
#pragma once

#include "base/vec.h"

struct launch_environment {
    VEC(char *) settings; /* NAME=VALUE. A later one wins. */
};

void launch_environment_set(struct launch_environment *environment, const char *name,
                            const char *value);

/* Puts an item at the front of a list with colons, as in LD_PRELOAD. */
void launch_environment_prepend(struct launch_environment *environment, const char *name,
                                const char *item);

/* Puts it at the end, after a colon if the variable is set, even to nothing. */
void launch_environment_append(struct launch_environment *environment, const char *name,
                               const char *item);

void launch_environment_free(struct launch_environment *environment);
