/* The threads that make holds. A tracer is one thread, so each hold has its own: then neither a
 * target thread that is slow to stop, nor anything that the recorder is busy with, keeps another
 * waiting in its stop. */
#pragma once

#include "source/ptrace/hold.h"

struct holder;

/* All zeros is an empty one. */
struct holders {
    VEC(struct holder *) all;
};

/* Starts the hold that `request` describes. False if too many are going on.
 */
bool holders_start(struct holders *holders, const struct hold *request);

/* Visits the holds that have finished. Each lasts until the next start. */
void holders_collect(struct holders *holders, void (*visit)(void *context, const struct hold *hold),
                     void *context);

/* Finishes or abandons every hold, so that nothing is traced any more. */
void holders_settle(struct holders *holders);

void holders_free(struct holders *holders);
