/* Adds up samples. Each event has a profile of its own, because their weights have different units.
 * All zeros is an empty one of each of these. */
#pragma once

#include "event/catalog.h"

struct sample_total {
    uint64_t samples, weight, cpu_ns;
};

static inline void sample_total_add(struct sample_total *sum, struct sample_total more)
{
    sum->samples += more.samples;
    sum->weight += more.weight;
    sum->cpu_ns += more.cpu_ns;
}

struct tally {
    uint64_t key;
    struct sample_total total;
};

/* In the order that their keys first came. */
struct tallies {
    struct tally *items;
    size_t count, capacity;
    struct map places;
};

void tallies_add(struct tallies *tallies, uint64_t key, struct sample_total more);
struct sample_total tallies_get(const struct tallies *tallies, uint64_t key);
void tallies_free(struct tallies *tallies);

struct profile {
    const char *event;
    bool is_timed; /* Its samples stand for CPU time. */
    struct sample_total total;
    uint64_t guest_samples;
    struct tallies stacks, threads; /* By id. */
    struct tallies cgroups;         /* By the address of the name, or 0. */
};

/* What ranks things in this profile: nanoseconds if it is timed, and otherwise the event's unit. */
static inline uint64_t profile_cost(const struct profile *profile, struct sample_total total)
{
    return profile->is_timed ? total.cpu_ns : profile->total.weight ? total.weight : total.samples;
}

uint64_t profile_cut_samples(const struct profile *profile, const struct catalog *catalog);

/* Whether any sample has a caller, or needs none. */
bool profile_has_stacks(const struct profile *profile, const struct catalog *catalog);

struct profiles {
    struct profile *items;
    size_t count, capacity;
    struct map places; /* By the address of the name. */
};

void profiles_add(struct profiles *profiles, const struct event *sample);
void profiles_free(struct profiles *profiles);

/* Each gives an empty profile if there is none. Adding a sample can move them. */
const struct profile *profiles_find(const struct profiles *profiles, const char *event);

/* The timed one; or else that of `preferred`, which may be NULL; or else the most sampled. */
const struct profile *profiles_main(const struct profiles *profiles, const char *preferred);
