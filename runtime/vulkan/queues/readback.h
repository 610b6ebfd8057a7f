/* What librearview's worker calls to wait for a submission and turn its ticks into times.
 *
 * A context's driver is a queue, and its flush data a submission. The GPU has been given its
 * commands before anything is appended, so a "timestamp buffer" only remembers which of the
 * submission's results each event has: the `stream` of an append points to that number. */
#pragma once

#include "queues/queue.h"

extern const struct rearview_gpu_callbacks readback_callbacks;

/* Makes the queue's clock, before its first work. False if memory is short. */
bool readback_start(struct queue *queue);
