/* Turns a queue's plan into slices for librearview, or counts them as loss.
 *
 * Each batch is a slice called "submit", and all else nests in it. A label that spans batches has a
 * slice in each, so the time between them, when the GPU did none of its work, is not counted. A
 * label that crosses the edge of a pass gives way to the pass. */
#pragma once

#include "queues/submission.h"

/* If `submission` is NULL or has a loss, nothing is timed and `loss` says why. The stack of labels
 * is kept up to date either way. */
void slices_send(struct queue *queue, struct submission *submission, const char *loss,
                 uint64_t flow);
