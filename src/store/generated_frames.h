/* Gives frames in generated code the names that were right when each event happened. */
#pragma once

#include "store/chunk_builder.h"

/* Moves each such frame into a module whose symbols never change. For a closed builder, before it
 * is sealed and on the same thread, since it reads the JITs' files. */
void generated_frames_settle(struct chunk_builder *builder);
