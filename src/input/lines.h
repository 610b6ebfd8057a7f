/* Adds source lines and inlined calls to an input's stacks as they are read. A recording has each
 * frame's module, build id and address; the debug information is looked for on this machine. */
#pragma once

#include "input/input.h"

/* For the stacks that are read from now on. The input frees what this makes. */
void input_want_lines(struct input *input);

/* Adds the input's warning about the modules that had no debug information. */
void lines_warn(const struct lines *lines);

/* Accepts NULL. */
void lines_free(struct lines *lines);
