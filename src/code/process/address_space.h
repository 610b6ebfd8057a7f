/* The executable mappings of one process. It retains their modules. All zeros is an empty one. */
#pragma once

#include "code/module.h"

struct mapping {
    uint64_t start, end;
    uint64_t
        bias; /* An address in the process, less the address that the module's file gives it. */
    struct module *module;
};

struct address_space {
    struct mapping *items; /* Sorted, and never overlapping. */
    size_t count, capacity;
    bool has_trampolines;
};

/* Replaces whatever it overlaps: the kernel reports new mappings, but not the end of old ones. */
void address_space_map(struct address_space *space, struct mapping mapping);

static inline const struct mapping *address_space_find(const struct address_space *space,
                                                       uint64_t address)
{
    size_t rank = vec_rank(space, start, address);
    return rank && address < space->items[rank - 1].end ? &space->items[rank - 1] : NULL;
}

/* `copy` must be empty. */
void address_space_copy(struct address_space *copy, const struct address_space *space);
void address_space_clear(struct address_space *space);
