/* What the layer adds to one call of vkQueueSubmit: a command buffer before, between and after the
 * runs of each batch (see plan.h), a fence, and a range of the queue's ring of results.
 *
 * Timestamps are copied out within the batch that took them, so a buffer that is submitted again at
 * once overwrites nothing that is still needed. Every function here needs the queue's lock. */
#pragma once

#include "queues/queue.h"

struct submission {
    struct submission *next;
    VkFence fence;
    LIST(VkCommandBuffer) buffers;   /* The first are in use, in the order of the plan. */
    LIST(struct command_log *) logs; /* Retained, so that their queries are not reused yet. */
    struct query_block *blocks;      /* For the begin and end of each batch. */

    const char *loss; /* Why it only resets queries, or NULL. */
    uint32_t first_result;
    uint64_t results_end;
    uint64_t submitted_ns;
    atomic_bool is_read; /* The worker is done with it. */

    /* The worker's. */
    enum { SUBMISSION_PENDING, SUBMISSION_DONE, SUBMISSION_LOST } state;
    uint64_t seen_ns; /* When it was found to be done. */
};

/* Records the buffers for the queue's plan. With a `loss`, or if too much is unread, they only
 * reset. NULL if memory is short. */
struct submission *submission_prepare(struct queue *queue, const char *loss);

/* Call the first if the driver has accepted the work and the fence, and otherwise the second. */
void submission_sent(struct queue *queue, struct submission *submission);
void submission_cancel(struct queue *queue, struct submission *submission);

/* The GPU and the worker must be idle. */
void submissions_free(struct queue *queue);
