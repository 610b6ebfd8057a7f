/* Finds an Intel GPU that the i915 driver runs, and asks the kernel what it is. */
#pragma once

#include <stdio.h>

#include "source/i915/device.h"
#include "target/permissions.h"

#define GPU_ANY_CARD (-1)

struct gpu {
    int fd;               /* Its render node. */
    char folder[40];      /* Of its card in sysfs; empty if that was not found. */
    uint64_t register_hz; /* Of the timestamp register. */
    unsigned perf_revision;
    struct oa_device device; /* With no set yet. */
};

/* "1" or "card1"; NULL gives GPU_ANY_CARD. */
int gpu_parse_card(const char *text, int *card, struct error *err);

/* `card` is the N of /dev/dri/cardN. The result's cause is NULL if it worked. */
struct diagnosis gpu_open(struct gpu *gpu, int card);
void gpu_close(struct gpu *gpu);

/* Tries again when interrupted, as libdrm does. */
int gpu_ioctl(const struct gpu *gpu, unsigned long request, void *argument);

/* Prints a line for each Intel card. */
void gpu_list(FILE *out);

/* For the errno of a perf ioctl that denies any use of the OA unit. Otherwise the cause is NULL. */
struct diagnosis gpu_denial(int error);

/* Whether a GPU's counters could be recorded. It changes nothing. */
struct diagnosis gpu_probe(pid_t unused);
