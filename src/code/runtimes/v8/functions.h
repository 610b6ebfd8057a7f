/* The names, files and lines of JavaScript functions. All closures of one function share a
 * SharedFunctionInfo, which is what a function is known by here. Only a full garbage collection
 * moves that. Of a script's source, only the positions of its line ends are kept. */
#pragma once

#include "base/map.h"
#include "code/runtimes/places.h"
#include "code/runtimes/v8/positions.h"

/* All zeros, but for the heap, is an empty one. */
struct js_functions {
    struct v8_heap heap;
    struct map by_shared, scripts;
    size_t memory;
};

/* The place of a position in the function's script; with none, that of the function's start. 0 if
 * `shared` is no function now, or one of V8's own that has no name. */
uint64_t js_function_place(struct js_functions *functions, uint64_t shared, uint32_t position,
                           bool is_inlined);

/* A number that no other function has had; or 0, likewise. */
uint64_t js_function_id(struct js_functions *functions, uint64_t shared);

/* Whether its script is known to be older than the sample. Code that takes the addresses of both a
 * freed function's closure and its code is a script like it, that was loaded since. */
bool js_function_is_older(struct js_functions *functions, uint64_t shared);

/* The place of the function that was there at the sample, or 0 if that cannot be proved. */
uint64_t js_function_at_sample(struct js_functions *functions, uint64_t shared);

void js_functions_free(struct js_functions *functions);
