/* Writes a finished plan to a memfd, in the layout of code/patch_plan.h. */
#pragma once

#include "source/calls/functions.h"

/* The addresses that the module takes. Empty if they go past PLAN_MAX_ADDRESS. */
struct code_range plan_file_span(Elf *elf);

/* Frees the draft. Returns a sealed memfd, or -1. */
int plan_file_write(struct plan_draft *draft, const struct module *module, Elf *elf,
                    uint32_t *size);
