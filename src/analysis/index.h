/* An index of what threads did in a few ranges of a recording: their states, samples and slices,
 * and who woke them. Memory follows the ranges, and not the file. Threads, stacks and names are
 * those of the input's catalog. A query must lie inside one of the ranges, or it finds nothing. */
#pragma once

#include "analysis/rows.h"
#include "input/input.h"

struct index;

#define INDEX_EVERY_THREAD UINT32_MAX

/* Busy threads can switch millions of times in a long range, so name the thread if one will do. */
struct index_request {
    struct range range;
    uint32_t thread; /* Whose states and samples to keep. */
};

/* Reads the input once. Gives NULL if that fails. */
struct index *index_read(struct input *input, const struct index_request *requests, size_t count,
                         struct error *err);
void index_free(struct index *index);

/* A range can hold millions of slices. All are in its tables of totals, but the lists keep only
 * those that last at least 1/INDEX_SLICE_DIVISOR of the range, those that have a role, and a GPU's
 * outermost.
 */
#define INDEX_SLICE_DIVISOR 1024

enum index_list {
    INDEX_STATES,
    INDEX_SAMPLES,
    INDEX_SLICES,
    INDEX_GPU_SLICES, /* These belong to a process: give its pid in place of a thread's id. */
};

/* An item of one of those lists. */
struct interval {
    uint64_t time_ns;
    uint64_t dur_ns; /* For a sample, the CPU time that it stands for. */
    union {
        const char *name; /* Of a slice, or of a sample's event. */
        size_t wake;      /* Of a state, for index_wake(). */
    };
    uint32_t stack;
    enum thread_state state : 8;
    enum slice_role role;
};

struct index_walk {
    struct interval at; /* The current item. The other members are the index's. */
    const struct interval *next, *end;
    struct range range;
    enum index_list list;
};

/* Goes through one of a thread's lists in time order. States and slices are cut to the range, and
 * samples at either edge of it are included:
 *
 *     for (struct index_walk walk = index_walk(index, list, thread, range); index_next(&walk);) */
struct index_walk index_walk(const struct index *index, enum index_list list, uint32_t thread,
                             struct range range);
bool index_next(struct index_walk *walk);

struct wake {
    uint64_t time_ns; /* It is after the range if the wait outlasts that. */
    struct waker waker;

    /* The thread that had the waker's tid at that time, whose own lists say what it was doing. It
     * is zero for the kernel, and for a thread that was not recorded. */
    uint32_t thread;
};

/* What ended a state, or NULL if no wake was seen. */
const struct wake *index_wake(const struct index *index, const struct interval *state);

/* The totals of a thread's slices or a process's GPU work, ranked by self time. Unlike the lists,
 * they are of the whole of the indexed range that holds `range`. The table stays the index's. */
struct slice_table index_slice_table(const struct index *index, enum slice_kind kind,
                                     uint32_t thread_or_pid, struct range range);
