/* The points that a program offers, for `rearview points`. All zeros is an empty listing. */
#pragma once

#include "base/intern.h"
#include "code/module.h"
#include "event/catalog.h"

struct listed_point {
    const char *name;   /* As a trigger takes it. */
    const char *module; /* Its file's name. */
    bool is_probe, has_semaphore;
    unsigned argument_count; /* Of a probe. */
    unsigned place_count;    /* Each needs a breakpoint. */
    uint64_t sample_count;   /* Of samples that have it anywhere on their stack. */
    uint64_t last_sample;
};

struct listing {
    const char *pattern; /* A glob, or a part of a name in any letter case; or NULL. */
    VEC(struct listed_point) points;
    uint64_t sample_count;

    struct intern texts;
    struct map places; /* By name and module: one more than the index in `points`. */
};

/* The functions of a system library are left out, unless there is a pattern or it is asked for. */
void listing_add_module(struct listing *listing, struct module *module, bool is_asked_for);

void listing_add_sample(struct listing *listing, const struct catalog *catalog, uint32_t stack);

/* The most sampled come first, then probes, then the rest. Nothing can be added afterwards. */
void listing_sort(struct listing *listing);

void listing_free(struct listing *listing);
