/* Stack samples and scheduling from perf_event_open, for a process and all that it starts. */
#pragma once

#include "source/source.h"

extern const struct source_type perf_source_type;
