/* The commands that do something on the GPU but are no slice of their own: barriers, queries,
 * generated commands, and whatever later extensions add. The layer only has to know that one has
 * come (see command_buffer_note_action), so one kind of wrapper serves them all. */
#pragma once

#include <stdbool.h>

#include "dispatch.h"

#define MAX_OTHER_COMMANDS 128

struct device;

/* For a function that has no hook. Returns `next` itself if it needs no wrapper. */
PFN_vkVoidFunction other_commands_wrap(struct device *device, const char *name,
                                       PFN_vkVoidFunction next);

/* False once the wrappers have run out, so that a command could pass unseen. */
bool other_commands_are_seen(const struct device *device);
