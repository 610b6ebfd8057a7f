/* Tells whether a module's calls can be traced, and how. */
#pragma once

#include "code/module.h"

/* Whether it was built with -finstrument-functions, and leaves the hooks to another module. */
bool module_is_instrumented(Elf *elf);

/* Why none of its code may be patched, as a clause; or NULL. */
const char *module_patch_refusal(struct module *module, Elf *elf);

/* Why nothing can be preloaded into this program, as a clause; or NULL. */
const char *program_preload_refusal(int fd);
