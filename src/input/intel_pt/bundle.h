/* Reads one of LLDB's trace bundles, given its trace.json. */
#pragma once

#include "input/input.h"

int bundle_read(struct input *input, struct sink sink, struct error *err);
