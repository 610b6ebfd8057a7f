/* Turns a queue's plan into slices for librearview, or counts them as loss.
 *
 * Each batch is a slice called "submit", and all else nests in it. A label that spans batches has a
 * slice in each, so the time between them, when the GPU did none of its work, is not counted. A
 * label that crosses the edge of a pass gives way to the pass. */
#pragma once

#include "submission.h"

/* Follows the labels even if nothing is timed. That is so if `submission` is NULL or has a loss,
 * and then `loss` says why. */
void slices_send(struct queue *queue, struct submission *submission, const char *loss,
                 uint64_t flow);
