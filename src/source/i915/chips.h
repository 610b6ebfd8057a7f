/* The Intel GPUs that have an OA unit under the i915 driver, and metric sets for it. */
#pragma once

#include <stdint.h>

struct oa_chip {
    const char *ids;     /* Their PCI ids in hex, as an extended glob. */
    const char *name;    /* As IGT has it. */
    const char *metrics; /* The NAME of Intel's oa-NAME.xml. */
    unsigned generation, threads_per_eu;
    uint32_t format; /* Of the reports that we ask for. */
};

/* NULL for any other device. */
const struct oa_chip *oa_chip_find(uint32_t pci_id);
