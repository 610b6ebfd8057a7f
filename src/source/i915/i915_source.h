/* The source behind --i915: keeps the GPU's OA reports as raw blocks. */
#pragma once

#include "source/source.h"

extern const struct source_type i915_source_type;
