/* Turns a context's events into slices on the recorder's tracks. */
#pragma once

#include <pthread.h>

#include "gpu/fields.h"
#include "trace/track.h"

struct gpu_slices {
    char *name; /* No other context's. */
    struct gpu_slices *next;

    pthread_mutex_t loss_lock;
    struct track loss_track;

    /* The worker's own. */
    struct gpu_lane *lanes;
    uint32_t *partners;
    size_t partner_capacity;
    struct rearview_gpu_fields fields;
};

/* False if memory is short. */
bool gpu_slices_open(struct gpu_slices *slices, const char *name);
void gpu_slices_close(struct gpu_slices *slices);

void gpu_slices_add(struct gpu_slices *slices, const struct gpu_timed *events, uint32_t count,
                    uint64_t flow);

/* For when the ends of the open slices may never come. */
void gpu_slices_end_all(struct gpu_slices *slices);

/* From any thread. */
void gpu_slices_lose(struct gpu_slices *slices, uint64_t count, const char *reason);
