/* Writes the copies of moved instructions, with their hooks, and the patches that lead to them. */
#pragma once

#include "source/calls/x86_64/detours.h"

/* Each of `functions` that has VERDICT_TRACED must have been given to detours_place(). */
void trampolines_write(const struct detours *detours, const struct candidate_list *functions,
                       struct plan_draft *draft);
