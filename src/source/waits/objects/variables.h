/* Names the global or static variable at an address, so that a lock can be shown by its name. */
#pragma once

#include "base/map.h"
#include "code/process/address_space.h"

/* The symbols of the modules that it has been asked about. All zeros is an empty one. */
struct variables {
    struct map by_module;
};

/* Writes a name such as "queue+0x28". The offset is left out if it is 0, or if the whole variable
 * is `whole_size` bytes. Returns false if no variable is there. */
bool variables_name(struct variables *variables, const struct address_space *space,
                    uint64_t address, uint64_t whole_size, char *name, size_t size);

/* Leaves an empty one. */
void variables_free(struct variables *variables);
