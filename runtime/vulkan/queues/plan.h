/* The plan for one call of vkQueueSubmit: the marks of all its command buffers, in the order in
 * which the GPU meets them, and the places where the layer's own command buffers go. Planning calls
 * nothing in Vulkan.
 *
 * A batch is one VkSubmitInfo. A run is a sequence of the program's buffers with none of the
 * layer's between them. A batch is one run unless a buffer comes twice. Then it is split, so that
 * the first timestamps are copied out and reset before the second are taken. */
#pragma once

#include "commands/command_log.h"

/* Results are numbered within the plan. The first two are the edges of a batch. */
#define NO_RESULT UINT32_MAX

/* One execution of a mark. */
struct step {
    const struct mark *mark; /* Never a call. */
    const char *name;
    const char *loss;
    uint32_t result; /* Of its timestamp, if it has one that will be read. */
};

/* Where a part of each of the plan's lists ends. It begins where the one before it ends. */
struct run {
    uint32_t buffers_end; /* Within its batch. */
    uint32_t steps_end, logs_end;
};

struct batch {
    uint32_t buffer_count;
    uint32_t first_run, runs_end, first_step, steps_end;
    const char *loss;       /* Why it is passed on untimed, or NULL. */
    bool needs_reset_batch; /* No buffer can be added to it, but its queries need their resets. */
    uint32_t begin_result, end_result;
    struct query last_query; /* Of its last buffer. If there is one, it times the batch's end. */
};

struct repeatable {
    const struct command_log *log;
    uint32_t first_step, steps_end;
};

/* All zeros is empty. */
struct plan {
    LIST(struct batch) batches;
    LIST(struct run) runs;
    LIST(struct step) steps;
    LIST(struct command_log *) logs;    /* Those that have queries. */
    LIST(struct repeatable) repeatable; /* The simultaneous-use logs of the last run. */
    uint32_t result_count;
    uint32_t missing; /* Marks and buffers that the layer had no memory to follow. */
    uint32_t reset_batch_count;
    bool needs_resets;
    bool has_failed; /* Memory is short. */
};

void plan_clear(struct plan *plan);
void plan_free(struct plan *plan);

void plan_begin_batch(struct plan *plan, const char *loss);

/* `log` is NULL for a buffer that the layer could not follow. */
void plan_add_buffer(struct plan *plan, struct command_log *log);
void plan_end_batch(struct plan *plan);

static inline bool batch_is_wrapped(const struct batch *batch)
{
    return batch->buffer_count && !batch->loss;
}
