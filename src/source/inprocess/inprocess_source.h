/* The source that reads what our code inside the recorded programs writes to shared memory
 * (layout.h). It is in every recording.
 *
 * It gets segments from the channel or from search.h, maps each one (attachment.h), and passes
 * their rings to the readers of ring_reader.h. */
#pragma once

#include "source/source.h"

extern const struct source_type inprocess_source_type;
