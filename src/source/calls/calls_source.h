/* Preloads the call tracer, and hands it the plans that it asks for. The calls that it then sees
 * come through the in-process source: see call_rings.h. */
#pragma once

#include "source/source.h"

extern const struct source_type calls_source_type;
