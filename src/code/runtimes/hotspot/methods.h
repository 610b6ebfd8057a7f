/* The names and lines of Java methods, by the address of the VM's Method object. */
#pragma once

#include "base/map.h"
#include "code/runtimes/hotspot/layout.h"
#include "code/runtimes/places.h"

struct method {
    uint64_t place;           /* With no line. */
    uint64_t code, code_size; /* Of its bytecodes. A native method has none. */
    struct buffer lines;      /* As the VM compresses them. */
    bool is_permanent;        /* Its class is never unloaded. */
    struct lease lease;
};

/* All zeros is an empty one. */
struct methods {
    struct map by_address;
    size_t memory;
};

/* NULL if no method is known to be at that address then. It lasts until the next call. */
const struct method *methods_find(struct methods *methods, struct vm_layout *vm, uint64_t address,
                                  enum wanted wanted);
void methods_free(struct methods *methods);

#define NO_BYTECODE UINT32_MAX

/* The place of the bytecode at that index. */
uint64_t method_place(const struct method *method, const struct vm_layout *vm, uint32_t index,
                      bool is_inlined);
