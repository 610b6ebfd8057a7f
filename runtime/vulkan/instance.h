/* What the layer keeps for a VkInstance. instance.c also hooks the creation of its devices. */
#pragma once

#include "dispatch.h"
#include "table.h"

struct instance {
    struct entry entry;
    VkInstance handle;
    struct instance_functions next;
};

/* From an instance or one of its physical devices. */
struct instance *instance_of(const void *object);
