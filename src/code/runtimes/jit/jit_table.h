/* A table of the functions that a JIT has announced. A JIT reuses addresses, so they are looked up
 * by address and time. To bound its memory, it forgets first the functions that have been
 * overwritten, and then the oldest. It is for one thread at a time. All zeros is an empty table. */
#pragma once

#include <stdbool.h>

#include "base/map.h"
#include "base/vec.h"

/* Something happened after `after_ns` and by `by_ns`. They are equal if the time is known. */
struct jit_moment {
    uint64_t after_ns, by_ns;
};

struct jit_function {
    uint64_t start, size;
    struct jit_moment loaded;
    uint64_t serial; /* In the order of announcement. */
    bool is_forgotten;
    char name[]; /* Empty where code has moved away. */
};

struct jit_slot {
    uint64_t start;
    uint64_t reach; /* The furthest end of this function and all before it. */
    struct jit_function *function;
};

struct jit_table {
    VEC(struct jit_slot) slots;
    bool is_sorted;
    struct map newest; /* By start. */
    uint64_t serial;
    size_t size_bytes, pruned_bytes;
    uint64_t forgot_ns; /* Functions from before this may be missing. */
};

void jit_table_add(struct jit_table *table, uint64_t start, uint64_t size, const char *name,
                   size_t name_size, struct jit_moment moment);
void jit_table_move(struct jit_table *table, uint64_t from, uint64_t to, struct jit_moment moment);

struct jit_answer {
    const struct jit_function *function; /* Or NULL. It lasts until the table next changes. */
    bool is_unsure; /* It may have been that function or the one that it replaced. */
    bool is_early;  /* The function was announced only later, and none before it. */
};

struct jit_answer jit_table_find(struct jit_table *table, uint64_t address, uint64_t time_ns);

/* Leaves the functions in address order, and only the newest of any that overlap. */
void jit_table_flatten(struct jit_table *table);

void jit_table_free(struct jit_table *table);
