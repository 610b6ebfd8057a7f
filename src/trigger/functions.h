/* The functions and other points that triggers name, for a sampler that looks for them in the
 * target's modules. This keeps their parsed names, and tells the user of those that are not found.
 */
#pragma once

#include "target/tasks.h"
#include "trigger/points/point.h"
#include "trigger/triggers.h"

struct trigger_functions {
    const struct trigger_list *list;
    struct triggers *triggers;
    const struct tasks *tasks;

    /* For a sampler that has only stacks. The name is NULL unless the trigger names one function.
     */
    struct function_query queries[MAX_TRIGGERS];

    /* For one that has breakpoints: each trigger's point, or the two of A..B. */
    struct point points[MAX_TRIGGERS][2];

    /* These are for the sampler to set. */
    bool has_breakpoints;
    bool was_found[MAX_TRIGGERS], was_end_found[MAX_TRIGGERS];

    bool is_checked;
    bool is_sought_in_stacks[MAX_TRIGGERS]; /* The user has been told so. */
};

void trigger_functions_init(struct trigger_functions *functions, const struct trigger_list *list,
                            struct triggers *triggers, const struct tasks *tasks);

/* Whether the trigger names a point, and no other source times it. */
bool trigger_functions_wants(const struct trigger_functions *functions, size_t trigger);

/* For the span of a call whose time before `sure_ns` may well have been that of other calls. It is
 * then shown from there on, as "at least". */
static inline void span_start_over(struct span *span, uint64_t sure_ns)
{
    span->sure_ns = sure_ns;
    if (span->has_fired)
        return;
    span->start_ns = sure_ns;
    span->is_open_at_start = true;
    span->is_whole = false;
}

/* Tells the triggers which of them have been found. */
void trigger_functions_publish(const struct trigger_functions *functions);

/* For once the program is loaded. Fails if a trigger surely cannot fire. Where a later library, a
 * later program or a zone may yet set it off, it says so. */
int trigger_functions_check(struct trigger_functions *functions, struct error *err);

/* Also sends a note for each point that was never found. `verb` says how the sampler would have
 * found it: "loaded" or "seen". */
void trigger_functions_free(struct trigger_functions *functions, const char *verb);
