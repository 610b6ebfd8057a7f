/* The table of the process's devices. It finds a device from a handle, and stops the layer from
 * calling a driver that is being unloaded.
 *
 * A program may exit, or destroy its instance, with a device alive. The driver is then torn down
 * while the layer's workers could still call it. So their last work is read first, and no more is
 * timed. */
#pragma once

#include "device.h"

/* False if memory is short. */
bool registry_add(struct device *device);
void registry_remove(const struct device *device);

/* Before an instance is destroyed. Its devices are forgotten but not freed. */
void registry_abandon(const struct instance *instance);

/* Call it after the driver has done something new, with no lock held. It is nearly always quick. */
void registry_watch_exit(void);
