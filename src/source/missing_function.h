/* What to tell a user whose trigger names a function that the target does not have. */
#pragma once

#include "code/symbols/function_query.h"
#include "source/source.h"

/* Fails if the trigger surely cannot fire. Where a later library or a zone may yet set it off, it
 * says so. */
int missing_function_check(const struct tasks *tasks, const struct source_config *config,
                           size_t trigger, const struct function_query *query, bool is_found,
                           struct error *err);

/* For the end of a recording in which the function was never `verb`. */
void missing_function_note(const struct source_host *host, const struct trigger_spec *spec,
                           const char *verb);
