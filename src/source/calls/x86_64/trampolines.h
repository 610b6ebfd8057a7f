/* Writes the copies of moved instructions, with their hooks, and the patches that lead to them. */
#pragma once

#include "source/calls/x86_64/doors.h"

/* `functions` are those whose pieces' heads were placed, among others. */
void trampolines_write(const struct doors *doors, const struct candidate_list *functions,
                       struct plan_draft *draft);
