/* An index of what threads did in a few ranges of a recording: their states, samples and slices,
 * and the evidence about their waits. Memory follows the ranges, and not the file. Threads, stacks
 * and names are those of the input's catalog. A query must lie inside one of the ranges, or it
 * finds nothing. */
#pragma once

#include "analysis/rows.h"
#include "analysis/stints.h"
#include "input/input.h"

struct index;

/* Every thread is indexed, but busy ones can switch millions of times in a long range. Past this
 * much, the threads that take the most are left out, except those that requests name. */
#define INDEX_MOST_BYTES (12u << 20)

struct index_request {
    struct range range;
    pid_t tid; /* May be 0. */
};

/* Reads the input once. Gives NULL if that fails. */
struct index *index_read(struct input *input, const struct index_request *requests, size_t count,
                         struct error *err);

/* The same in steps, for a caller that reads the input for something else too. */
struct index *index_new(const struct input *input, const struct index_request *requests,
                        size_t count);
struct sink index_sink(struct index *index);
int index_finish(struct index *index, const struct input *input, struct error *err);

/* Accepts NULL. */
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
        uint64_t wait;    /* Of a state, for index_wait(). */
    };
    uint32_t stack;
    enum thread_state state : 8;
    enum slice_role role;
    uint16_t cpu; /* Of a state. */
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

/* As stints_of(). Walk each stint that is on a thread to cover a trigger's span. */
struct stints index_stints(const struct index *index, const struct event *trigger);

/* Evidence of who was on the other side of a wait, or had the CPU. */
struct clue {
    uint64_t time_ns;
    struct waker other; /* Its name is NULL if there is no clue. */

    /* The thread that had the other's tid at that time, whose own lists say what it was doing. It
     * is zero for the kernel, and for a thread that was not recorded. */
    uint32_t thread;
};

/* A blocked state as a whole, of which a range may hold only a part. */
struct wait {
    uint64_t began_ns;    /* 0 if it began before the recording. */
    uint64_t ended_ns;    /* When the thread ran again, or UINT64_MAX if that was not seen. */
    uint64_t runnable_ns; /* It is known to have waited for a CPU from then on; or UINT64_MAX. */
    struct wait_object object;
    struct clue wake; /* The last one. */
    uint32_t thread, stack;
    uint32_t first_clue, clue_count; /* Its wakes and blockers, for index_clues(). */
    bool is_doubtful;                /* Scheduling records were lost while it lasted. */
};

/* NULL unless the state is THREAD_BLOCKED. */
const struct wait *index_wait(const struct index *index, const struct interval *state);
const struct clue *index_clues(const struct index *index, const struct wait *wait);

/* All of the thread's waits, in order. */
const struct wait *index_waits(const struct index *index, uint32_t thread, size_t *count);

/* An EVENT_DELAY: the thread lost dur_ns somewhere in the window. */
struct delay {
    struct range window;
    uint64_t dur_ns;
    enum waited_on waited_on;
    const char *object;
    struct clue blocker;
};

NAMED_VEC(delays, struct delay);

/* The thread's delays whose windows touch the ranges, in the order that those end. */
const struct delays *index_delays(const struct index *index, uint32_t thread);

/* Whether the thread took too much room, so that its lists are empty. */
bool index_left_out(const struct index *index, uint32_t thread);

/* When the thread ended, or UINT64_MAX. */
uint64_t index_thread_end(const struct index *index, uint32_t thread);

/* The totals of a thread's slices or a process's GPU work, ranked by self time. Unlike the lists,
 * they are of the whole of the indexed range that holds `range`. The table stays the index's. */
struct slice_table index_slice_table(const struct index *index, enum slice_kind kind,
                                     uint32_t thread_or_pid, struct range range);
