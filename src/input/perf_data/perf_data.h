/* Reads what perf record writes, to a file or to a pipe. The records go from `stream` through
 * `order` to `replay`, which runs the live decoder; `header` holds what the file says of itself. */
#pragma once

#include "input/input.h"

int perf_data_read(struct input *input, struct sink sink, struct error *err);
