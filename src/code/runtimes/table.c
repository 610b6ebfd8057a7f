#include "code/runtimes/runtime.h"

extern const struct runtime_type go_runtime, hotspot_runtime, v8_runtime, python_runtime,
    jit_runtime;

/* If two claim a file or a mapping, the earlier one gets it. jit_runtime claims all code that is in
 * no file, so it stays last. */
const struct runtime_type *const runtime_types[] = {
    &go_runtime, &python_runtime, &hotspot_runtime, &v8_runtime, &jit_runtime, NULL,
};

_Static_assert(COUNT_OF(runtime_types) - 1 <= MOST_RUNTIMES, "stack_walk() has room for each");
