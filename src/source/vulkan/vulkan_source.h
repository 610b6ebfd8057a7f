/* --vulkan: has the Vulkan loader put our layer into the command. The layer's events come through
 * librearview like any program's, so this source only tells the user if the layer never ran. */
#pragma once

#include "source/source.h"

extern const struct source_type vulkan_source_type;

/* Whether --vulkan can be honoured, if it was given. */
int vulkan_check_options(const struct source_config *config, bool has_command, struct error *err);
