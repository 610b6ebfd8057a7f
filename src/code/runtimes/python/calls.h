/* Where Python's calls go among the native frames of one stack. */
#pragma once

#include "code/runtimes/python/codes.h"
#include "code/runtimes/python/threads.h"

/* The parts of one process's runtime that the files of this folder share. */
struct python_process {
    const struct python_build *build;
    struct python_reader *reader;
    struct python_codes *codes;
    struct python_threads *threads;
};

/* A native frame of the interpreter's loop. Up to 3.10 it runs one Python call. Later it also runs
 * those that Python code makes directly. */
struct python_loop {
    size_t index; /* Among the native frames. */
    struct regs regs;
    bool is_interrupted;
    bool has_trampoline; /* The next native frame is one of those of -X perf. */
};

struct python_call {
    size_t index; /* Of the native frame that runs it. Their count, if they are cut before that. */
    uint64_t place, cfa;
};

/* Both are leaf first. */
NAMED_VEC(python_loops, struct python_loop);
NAMED_VEC(python_calls, struct python_call);

static inline bool python_is_greenlet(const struct module *module)
{
    return strstr(module->path, "/_greenlet.");
}

/* Sets `indexes[i]` to the native frame that runs Python's frame i. Both lists must be of the same
 * moment. */
void python_pair(const struct unwound_stack *stack, const struct python_loops *loops,
                 const struct python_frame_list *frames, bool is_whole, size_t *indexes);

/* Adds the call of `code`, which may be NULL if it is not known. `address` is that of its Python
 * frame, or 0. */
void python_add_call(struct python_calls *calls, const struct python_process *process,
                     const struct unwound_stack *stack, size_t index, struct python_code *code,
                     uint64_t address, int32_t offset);

/* Puts the calls into the stack, and takes the trampolines out. */
void python_splice(struct unwound_stack *stack, struct module *module,
                   const struct python_loops *loops, const struct python_calls *calls);
