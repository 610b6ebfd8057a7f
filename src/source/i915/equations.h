/* Works out a set's counters. Their postfix equations are compiled into one list of operations,
 * each of which is done for a batch of intervals at a time. The arithmetic is that of the C that
 * IGT generates from the same equations. */
#pragma once

#include "source/i915/metrics.h"

#define OA_BATCH 32

/* A warning, whose argument is a program's `unreadable`. */
#define OA_UNREADABLE "counters such as %s are left out: their equations cannot be read"

union oa_value {
    uint64_t whole;
    double real;
};

struct oa_output {
    const struct oa_counter *counter;
    bool is_real;
    bool is_amount; /* It grows with the length of the interval, as a share or a rate does not. */
    const union oa_value *values; /* For each interval of the latest batch. */
    uint32_t node;
};

struct oa_program {
    VEC(struct oa_output) outputs; /* The counters that this GPU has, in the set's order. */
    const char *unreadable;        /* The symbol of one that is left out for its equation. */

    VEC(struct oa_node) nodes;
    union oa_value (*values)[OA_BATCH];
};

/* The set must outlive the program. */
void oa_program_compile(struct oa_program *program, const struct oa_set *set,
                        const struct oa_device *device);
void oa_program_free(struct oa_program *program);

/* For up to OA_BATCH intervals. */
void oa_program_run(struct oa_program *program, const struct oa_deltas *intervals, size_t count);

/* Whether an availability holds, which an empty one does; or -1 if it cannot be read. */
int oa_condition(const char *equation, const struct oa_device *device);
