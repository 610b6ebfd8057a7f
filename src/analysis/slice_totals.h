/* Adds up a timeline's slices by name, its frames by track, and its counters. All zeros is an empty
 * one. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "event/catalog.h"
#include "event/event.h"

#define SLOWEST_FRAMES 3

struct slice_total {
    const char *name;
    uint32_t function;
    uint32_t track; /* Of the first. */
    uint64_t count;
    uint64_t total_ns, self_ns; /* Recursion counts once. */

    /* Of those that were seen from begin to end. */
    uint64_t whole_count, whole_ns;
    uint64_t longest_ns, longest_start_ns;
    uint32_t longest_thread;
};

struct slice_list {
    struct slice_total *items;
    size_t count, capacity;
};

struct frame_times {
    uint32_t track;
    VEC(uint64_t) lengths_ns;             /* Of whole frames. */
    struct event slowest[SLOWEST_FRAMES]; /* The slowest first; of type 0 past the last. */
};

struct counter_total {
    uint64_t count;
    double least, most, last;
    double sum, weight; /* A value that was measured over an interval weighs as long as that is. */
};

struct slice_totals {
    struct slice_list by_name[SLICE_KIND_END]; /* Frames are not here. */
    struct map places[SLICE_KIND_END];
    struct range spans[SLICE_KIND_END]; /* From each kind's first begin to its last end. */
    VEC(struct frame_times) frames;
    VEC(struct counter_total) counters; /* By track. */
};

/* Takes EVENT_SLICE and EVENT_COUNTER. */
void slice_totals_add(struct slice_totals *totals, const struct event *event);
void slice_totals_free(struct slice_totals *totals);

/* How many of the names of GPU work are hardware contexts. */
size_t slice_totals_contexts(const struct slice_totals *totals, const struct catalog *catalog);

/* A sorted copy, for the caller to free. */
struct slice_list slice_totals_sorted(const struct slice_totals *totals, enum slice_kind kind,
                                      int (*compare)(const void *, const void *));

/* Each puts the largest first. */
int slice_by_self(const void *left, const void *right);
int slice_by_longest(const void *left, const void *right);

struct frame_statistics {
    uint64_t count, total_ns;
    uint64_t p50_ns, p90_ns, p99_ns, longest_ns; /* By nearest rank. */
};

struct frame_statistics frame_statistics(const struct frame_times *frames);
