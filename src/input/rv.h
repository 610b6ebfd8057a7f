/* Reads an .rv file: merges its streams, and goes on past damage. */
#pragma once

#include "input/input.h"

int rv_read(struct input *input, struct sink sink, struct error *err);
