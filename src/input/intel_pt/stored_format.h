/* Reads the captures that source/intel_pt/encode.h stores. */
#pragma once

#include "event/raw.h"

extern const struct raw_format intel_pt_format;
