/* What to tell a user whose trigger names a function that the target does not have. */
#pragma once

#include "code/function_query.h"
#include "source/tasks.h"

/* Fails if the name is surely wrong. Otherwise says that a later library may bring it. */
int missing_function_explain(const struct tasks *tasks, const char *name,
                             const struct function_query *query, struct error *err);
