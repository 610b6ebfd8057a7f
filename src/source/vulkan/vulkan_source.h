/* --vulkan: has the Vulkan loader put our layer into the command. The layer's events come through
 * librearview like any program's, so this source only tells the user if the layer never ran. */
#pragma once

#include "base/units.h"
#include "source/source.h"

/* A GPU runs a frame or two behind, and its times are read later still. A snapshot waits this long
 * after its trigger, or it would lack the very work that was slow. */
#define VULKAN_LAG_NS (100 * MILLISECOND)

extern const struct source_type vulkan_source_type;

/* Whether --vulkan can be honoured, if it was given. */
int vulkan_check_options(const struct source_config *config, bool has_command, struct error *err);
