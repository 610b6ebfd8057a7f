/* Finds what a slow span did that the others of its kind do not. */
#pragma once

#include "report/explanation/explanation.h"

/* Each explanation must have its tree. The others are the rest of the recording's time under the
 * trigger's function; or if it has none, the rest of its running time. */
void explanations_find_unusual(struct explanations *explanations, const struct analysis *analysis);
