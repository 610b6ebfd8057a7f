/* Makes an explanation's outline, whose rows add up: each to its caller, and all to the whole. */
#pragma once

#include "report/explanation/explanation.h"

/* The explanation must have its tree, its states and its unsampled time. */
void outline_make(struct explanation *explanation, const struct catalog *catalog);
