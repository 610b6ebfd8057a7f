/* Intel PT as a source. It sends no events while it records: the rings are handed over whole when a
 * snapshot is taken. */
#pragma once

#include "source/source.h"

extern const struct source_type pt_source_type;
