/* The plans that have been applied in this process: see code/patch_plan.h. Applying and forgetting
 * happen under the loader's lock. Looking up is for any thread, and takes none. */
#pragma once

#include <stdbool.h>

#include "code/patch_plan.h"
#include "source/calls/layout.h"

struct applied_plan {
    _Atomic(const struct plan_header *) header; /* NULL in a free slot. */
    uint32_t size;
    uint64_t bias, low, high; /* The module's. */
};

/* No thread may be running the module's code. Unless all of the plan is applied, none is. */
enum plan_result plans_apply(int fd, uint32_t size, uint64_t bias, bool has_threads);

/* The module has been unloaded. */
void plans_forget(uint64_t bias);

/* The plan whose module, or whose trampolines, hold the address; or NULL. */
const struct applied_plan *plans_find(uint64_t address);

static inline const void *plan_table_of(const struct plan_header *header, struct plan_table table)
{
    return (const char *)header + table.offset;
}

/* Writes over code. False if the system forbids that. */
bool code_overwrite(uint64_t address, const void *bytes, size_t size);
