/* The description of the GPU that a recording was made on. IGT's format keeps it in a file's first
 * three records: the version, the device and its topology. */
#pragma once

#include "base/error.h"
#include "source/i915/chips.h"
#include "source/i915/layout.h"
#include "source/i915/records.h"

#define OA_MAX_TOPOLOGY_SIZE 4096

struct oa_device {
    uint64_t timestamp_hz; /* Of the ticks in reports. */
    uint32_t pci_id, revision, min_hz, max_hz, engine_class, engine_instance;
    char set_name[256], set_uuid[40];
    const struct oa_layout *layout;
    const struct oa_chip *chip; /* NULL if we do not know it. */

    uint8_t topology[OA_MAX_TOPOLOGY_SIZE]; /* As the kernel's query gave it. */
    size_t topology_size;
};

void oa_device_put(const struct oa_device *device, struct buffer *out);

/* The error is a phrase that follows the name of the file. */
int oa_device_read(struct oa_device *device, struct oa_reader *reader, struct error *err);

/* A variable of Intel's equations, such as EuCoresTotalCount. False if there is no such thing. */
bool oa_device_value(const struct oa_device *device, const char *name, uint64_t *value);
