/* Names the frames that belong to runtimes (code/runtimes/runtime.h). A runtime may reuse an
 * address, so each frame gets the name that was right at the time of its event. */
#pragma once

#include "store/chunk_builder.h"

/* Moves each such frame into a module with ordinary symbols. It may wait for files, so call it on
 * the sealing thread, when the builder has all its events. */
void runtime_frames_name(struct chunk_builder *builder);
