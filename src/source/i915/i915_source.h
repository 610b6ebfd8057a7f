/* The source behind --i915. An Intel GPU's Observation Architecture (OA) unit writes periodic
 * reports of its counters. This reads them from the i915 driver, and stores them as raw blocks
 * (blocks.h), which are decoded on reading. */
#pragma once

#include "source/source.h"

extern const struct source_type i915_source_type;
