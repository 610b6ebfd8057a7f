/* Says which code was at each address in each process of a capture, at each time. Any thread may
 * use it. */
#pragma once

#include "base/cursor.h"
#include "source/intel_pt/capture.h"

struct code_map;

/* A process's mappings, for as long as none of them is replaced. */
struct code_space {
    uint64_t from_ns, until_ns;
    VEC(struct pt_mapping) mappings; /* Sorted, and never overlapping. */
};

/* An address, and what is known of the function there. */
struct place {
    uint64_t address;
    uint64_t function;           /* Its start in the process; 0 if it has no symbol and no FDE. */
    const char *name;            /* Mangled; empty if it has none. */
    const struct module *module; /* NULL if the address is in no mapping. */
    uint64_t bias;
};

/* The capture must outlast it. Its binaries are loaded as they are needed. */
struct code_map *code_map_new(struct pt_capture *capture);
void code_map_free(struct code_map *map);

/* Never NULL. */
const struct code_space *code_map_space(const struct code_map *map, pid_t pid, uint64_t time_ns);

/* Also gives the code from there on, which is empty if it is missing. */
struct place code_map_find(struct code_map *map, const struct code_space *space, uint64_t address,
                           struct cursor *code);

/* Gives each different place a number, from 1. */
uint32_t code_map_number(struct code_map *map, const struct place *place);

/* The reverse. Call it only while no thread is numbering. */
const struct place *code_map_place(const struct code_map *map, uint32_t number);

static inline bool address_is_kernel(uint64_t address)
{
    return address >> 63;
}
