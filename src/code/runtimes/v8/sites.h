/* What is known about each address in V8's generated code, and each piece of bytecode, that a stack
 * has had. */
#pragma once

#include "code/runtimes/v8/functions.h"

enum js_code_kind {
    JS_NO_CODE,       /* No object in the heap holds it: it is a builtin, or WebAssembly. */
    JS_STUB,          /* Such as a regular expression. */
    JS_RUNS_BYTECODE, /* Baseline code, or the interpreter. The frame says whose. */
    JS_OPTIMISED,
};

/* One piece of machine code. While these stay the same, so does that. */
struct js_body {
    uint64_t header, code, start, data;
    uint64_t shared, function_id; /* Of the outermost function, if it is optimised. */
};

struct js_site {
    enum js_code_kind kind;
    bool is_proved; /* For the sample that it was last asked about. Otherwise ignore the rest. */
    struct js_body body;

    /* Only in optimised code. */
    VEC(uint64_t) places; /* Innermost first. */
    bool follows_call;

    /* In a prologue or an epilogue, how far the CFA is above the stack pointer. Otherwise 0. */
    uint8_t frameless_size;
};

/* All zeros, but for the heap, is an empty one. */
struct js_code {
    struct js_functions functions;
    struct map sites, bodies, bytecodes;
    size_t memory;
};

/* It lasts until the next call of either function. Its code is sought up to `reach` bytes before
 * the pc, which is 0 for a pc in a file. `closure` is what may be running it. */
struct js_site *js_site_at(struct js_code *code, uint64_t pc, bool is_interrupted, uint64_t reach,
                           uint64_t closure);

/* The place of an offset in some bytecode, counted as the interpreter does; or with offset 0, the
 * function's. `closure` is what may be running it. Unless `is_sure`, the bytecode may be left from
 * another call, and so the closure must own it. 0 if the function cannot be proved. */
uint64_t js_bytecode_place(struct js_code *code, uint64_t bytecode, uint32_t offset,
                           uint64_t closure, bool is_sure);

void js_code_free(struct js_code *code);
