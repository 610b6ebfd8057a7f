/* Go's table of functions, names, lines and frame sizes, which stripping leaves in place. The
 * layouts are those of runtime/symtab.go from Go 1.18 on, for 64-bit programs. A table is
 * untrusted, does not change, and only points into bytes that its caller holds. */
#pragma once

#include "base/cursor.h"

enum { GO_TOP_FRAME = 1, GO_WRITES_SP = 2 };

struct pclntab {
    bool is_before_1_20;
    uint8_t quantum; /* Of a program counter. */
    uint64_t function_count;
    uint64_t text; /* What functions' addresses count from. */
    struct cursor names, units, files, values, functions;
    struct cursor
        funcdata; /* From the symbol go:func.* on. With none, no inlined calls are found. */
};

/* False for a table of any other version. */
bool pclntab_parse(struct pclntab *table, struct cursor bytes, uint64_t text);

struct go_function {
    uint64_t start, end;
    const char *name;
    uint8_t flags;
    uint32_t unit;
    uint32_t frame_sizes, files, lines, inline_indexes; /* Each is a place in `values`, or 0. */
    uint32_t inline_tree;                               /* A place in `funcdata`, or UINT32_MAX. */
};

bool pclntab_function(const struct pclntab *table, uint64_t index, struct go_function *function);
bool pclntab_find(const struct pclntab *table, uint64_t pc, struct go_function *function);

/* One of a function's values, as a run of addresses for each that it takes. */
struct go_runs {
    struct cursor code;
    uint8_t quantum;
    bool has_begun;
    uint64_t start, end;
    int32_t value;
};

struct go_runs pclntab_runs(const struct pclntab *table, const struct go_function *function,
                            uint32_t place);
bool go_runs_next(struct go_runs *runs);

/* -1 if there is none at that address. */
int32_t pclntab_value(const struct pclntab *table, const struct go_function *function,
                      uint32_t place, uint64_t pc);

struct go_inlined_call {
    const char *name;   /* In the table's `names`. */
    uint64_t caller_pc; /* An instruction that counts as the caller's, at the line of the call. */
};

/* `index` is a value of the function's `inline_indexes`. False for -1, or a damaged entry. */
bool pclntab_inlined_call(const struct pclntab *table, const struct go_function *function,
                          int32_t index, struct go_inlined_call *call);

/* The innermost call that is inlined at `pc`. */
static inline bool pclntab_inlined_at(const struct pclntab *table,
                                      const struct go_function *function, uint64_t pc,
                                      struct go_inlined_call *call)
{
    return pclntab_inlined_call(table, function,
                                pclntab_value(table, function, function->inline_indexes, pc), call);
}

/* The source file at `pc`, or NULL. */
const char *pclntab_file(const struct pclntab *table, const struct go_function *function,
                         uint64_t pc);
