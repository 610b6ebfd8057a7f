/* What can be learned from a trace without the code that ran. */
#pragma once

#include <intel-pt.h>

#include "source/intel_pt/capture.h"

/* For libipt's decoders. Returns false if it does not know the CPU, and so none of its errata. */
bool packets_configure(struct pt_config *config, const struct pt_hardware *hardware,
                       const uint8_t *bytes, size_t size);

/* The offset of the first sync point at or after `from`; or `size`. */
size_t packets_find_sync(const uint8_t *bytes, size_t size, size_t from);

/* Sets is_used[i] for each binary that a trace may have run code of. */
void packets_find_binaries(const struct pt_capture *capture, bool *is_used);
