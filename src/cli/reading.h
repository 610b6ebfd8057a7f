/* What the commands that read a recording share. */
#pragma once

#include "input/input.h"

/* Prints the input's warnings, and closes it. */
void reading_finish(struct input *input);
