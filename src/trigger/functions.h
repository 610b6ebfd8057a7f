/* The functions that triggers name, for a sampler that looks for them in the target's modules. This
 * keeps their parsed names, and tells the user of those that are not found. */
#pragma once

#include "code/symbols/function_query.h"
#include "target/tasks.h"
#include "trigger/triggers.h"

struct trigger_functions {
    const struct trigger_list *list;
    struct triggers *triggers;
    const struct tasks *tasks;
    struct function_query queries[MAX_TRIGGERS]; /* With a NULL name if it names no function. */
    bool was_found[MAX_TRIGGERS];                /* For the sampler to set. */
    bool is_checked;
};

void trigger_functions_init(struct trigger_functions *functions, const struct trigger_list *list,
                            struct triggers *triggers, const struct tasks *tasks);

/* Whether the trigger names a function, and no other source times it. */
bool trigger_functions_wants(const struct trigger_functions *functions, size_t trigger);

/* For once the program is loaded. Fails if a trigger surely cannot fire. Where a later library or a
 * zone may yet set it off, it says so. */
int trigger_functions_check(struct trigger_functions *functions, struct error *err);

/* Also sends a note for each function that was never found. `verb` says how the sampler would have
 * found it: "loaded" or "seen". */
void trigger_functions_free(struct trigger_functions *functions, const char *verb);
