/* Finds where a recording's threads wait for work. Time there grows when there is less to do. */
#pragma once

#include "analysis/timeline.h"
#include "base/table.h"

/* All zeros is an empty one. */
struct idle_places {
    const struct catalog *catalog;
    struct {
        TABLE_OF(struct thread_place);
    } places;
    VEC(struct thread_time) threads;
};

/* A timeline that fills it in as the input is read. */
struct timeline *idle_places_timeline(struct idle_places *idle, const struct input *input);
void idle_places_free(struct idle_places *idle);

/* Whether most of the waiting at a stack was idleness. The stack may be of another catalog. */
bool idle_places_have(const struct idle_places *idle, const struct catalog *catalog,
                      uint32_t stack);
