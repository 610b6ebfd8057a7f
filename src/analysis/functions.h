/* A profile by function. */
#pragma once

#include "analysis/profile.h"

struct function_total {
    uint32_t function;
    struct sample_total self, total; /* A function that recurses counts once for each sample. */
    uint64_t self_cost, total_cost;  /* By profile_cost(). */
    bool is_wrapper; /* It only starts a thread, or spends all its time in one other function. */
};

struct function_list {
    struct function_total *items;
    size_t count, capacity;
};

/* The functions that were sampled, by self cost. With `skip_kernel`, a sample in the kernel belongs
 * to the code that entered it. */
struct function_list profile_functions(const struct profile *profile, const struct catalog *catalog,
                                       bool skip_kernel);

/* For sorting that list. */
int function_by_total_cost(const void *left, const void *right);

/* Whether this is an entry point, or the C library's code between that and main or a thread's
 * function. */
bool stack_is_startup(const struct catalog *catalog, uint32_t stack);
