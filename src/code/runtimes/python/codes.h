/* The code objects of one process that have been met, with their names, files and lines. It is a
 * cache of bounded size. All zeros is an empty one. The caller does the locking. */
#pragma once

#include "base/map.h"
#include "code/runtimes/python/reader.h"

struct python_code {
    uint64_t address, identity;
    struct code_range bytecode;
    uint64_t first_seen_ns, last_seen_ns; /* It was there from before the one to after the other. */

    char *name, *file;
    uint32_t first_line;
    bool is_hidden; /* The interpreter's own, which Python's tracebacks leave out too. */
    uint8_t *lines;
    size_t lines_size;
    struct map places; /* By offset. */
};

struct python_bytecode {
    uint64_t start;
    struct python_code *code;
};

struct python_codes {
    clockid_t clock;
    struct map by_address;
    VEC(struct python_bytecode) by_bytecode; /* Sorted. */
    size_t memory;
    uint64_t type; /* The address of PyCode_Type, once it is known. */
};

/* The results of the next three last until the next call of any of them. */

/* The code that had this address and identity. NULL if it was freed before it could be read. */
struct python_code *python_codes_find(struct python_codes *codes, struct python_reader *reader,
                                      uint64_t address, uint64_t identity);

/* The code that is at the address now, or NULL if there is none. */
struct python_code *python_codes_meet(struct python_codes *codes, struct python_reader *reader,
                                      uint64_t address);

/* The code that was at the address at `time_ns`: it was met before then, and is there still. */
struct python_code *python_codes_at(struct python_codes *codes, struct python_reader *reader,
                                    uint64_t address, uint64_t time_ns);

/* Of the codes that have been met: the address of one whose bytecode has `pointer` in it, or 0.
 * Before 3.11, functions that have the same bytecode share it. */
uint64_t python_codes_around(const struct python_codes *codes, uint64_t pointer);

static inline bool python_code_has(const struct python_code *code, uint64_t pointer)
{
    return pointer - code->bytecode.start <= code->bytecode.size;
}

/* The address of a frame in the runtime's module. */
uint64_t python_place(struct runtime *runtime, const char *name, const char *file, uint32_t line);

#define PYTHON_NO_OFFSET INT32_MAX

/* The same for a place in a code's bytecode. With PYTHON_NO_OFFSET it has no line. */
uint64_t python_code_place(struct python_codes *codes, struct python_reader *reader,
                           struct python_code *code, int32_t offset);

void python_codes_free(struct python_codes *codes);
