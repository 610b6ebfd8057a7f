/* Reads what code inside the recorded programs writes to shared memory. It is in every recording.
 */
#pragma once

#include "source/source.h"

extern const struct source_type inprocess_source_type;
