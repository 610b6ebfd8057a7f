/* How --calls dealt with one module: how many functions it traced, and why not the rest. */
#pragma once

#include <stdint.h>

/* These numbers are stored in files. Add to them; never change them. */
enum trace_verdict {
    VERDICT_TRACED,
    VERDICT_NOT_CHOSEN,
    VERDICT_NO_ROOM,
    VERDICT_SHARES_CODE,
    VERDICT_UNKNOWN_JUMP,
    VERDICT_NOT_CALLED,
    VERDICT_NOT_CODE,
    VERDICT_END
};

struct traced_module {
    char *path;
    char *method;  /* "patched" or "instrumented". */
    char *refusal; /* Why some process runs it untraced; or empty. */
    uint64_t counts[VERDICT_END];
};

static inline uint64_t traced_module_total(const struct traced_module *module)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < VERDICT_END; i++)
        total += module->counts[i];
    return total;
}
