/* A place is a line of a function in a runtime's language. A runtime that can read names as it
 * walks a stack enters them here, and its frames hold the numbers. Any thread may call these. */
#pragma once

#include "code/runtimes/runtime.h"
#include "event/place_kind.h"

struct place {
    const char *name;
    const char *file; /* NULL or empty if it is not known. */
    uint32_t line;    /* 0 if it is not known. */
    enum place_kind kind;
    bool is_inlined; /* It is part of its caller's code. */

    /* Functions of one name in different files are different functions. Reports then show the file
     * as the module, in place of the runtime's `module_path`. */
    bool file_is_module;
};

/* These stand for frames' addresses, and no address in a process has this bit. */
#define PLACE_BIT (UINT64_C(1) << 63)

/* For a frame that is there, but whose function cannot be proved. It is called "[unknown]". */
#define PLACE_UNKNOWN PLACE_BIT

/* The address for a frame in the runtime's module. The same place always gets the same one, so it
 * can be cached. The texts are copied, and cut at MAX_NAME_SIZE. Once a process's places take
 * 32 MiB, new ones are PLACE_UNKNOWN, and a note says so. */
uint64_t runtime_place(struct runtime *runtime, const struct place *place);

/* The reverse. The texts are never NULL, and last as long as the runtime. */
struct place runtime_place_at(struct runtime *runtime, uint64_t address);

struct places *places_new(void);
void places_free(struct places *places);
