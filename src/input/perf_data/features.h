/* The optional sections of a perf.data header: the machine, the command, names and build ids. */
#pragma once

#include "input/perf_data/header.h"

bool feature_is_read(uint64_t feature);

/* Only for one that is read. */
void feature_read(struct header *header, unsigned feature, struct cursor in);
