/* A function's reach is the code that can run in its own stack frame: its body, its cold part, and
 * the functions that it tail-calls. While a call of the function lasts, a stack may show any of
 * those in its place. */
#pragma once

#include "code/module.h"

struct function_reach {
    struct module *module;   /* Held. */
    struct fde_table ranges; /* The function's own comes first; they are not sorted. */
    bool leaves_module;      /* It may jump into another library. */
};

void function_reach_find(struct function_reach *reach, struct module *module,
                         const struct arch *arch, struct code_range function);
void function_reach_free(struct function_reach *reach);

bool function_reach_has(const struct function_reach *reach, const struct module *module,
                        uint64_t address);

/* Whether the address is the function's own start, or a stub for one of its names. */
bool function_reach_is_entry(const struct function_reach *reach, struct module *module,
                             uint64_t address);
