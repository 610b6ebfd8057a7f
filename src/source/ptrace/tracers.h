/* A pool of threads that carry out ptrace stops. To the kernel a tracer is one thread, so each stop
 * gets its own. A target thread is then never kept stopped by another that is slow to stop, or by
 * the recorder's other work. */
#pragma once

#include "source/ptrace/stop.h"

struct tracer;

/* All zeros is an empty one. */
struct tracers {
    VEC(struct tracer *) all;
};

/* Starts the stop that `request` describes. False if too many are under way. */
bool tracers_start(struct tracers *tracers, const struct ptrace_stop *request);

/* Visits the stops that have finished. Each is valid until the next start. */
void tracers_collect(struct tracers *tracers,
                     void (*visit)(void *context, const struct ptrace_stop *stop), void *context);

/* Finishes or abandons every stop, so that nothing is traced any more. */
void tracers_settle(struct tracers *tracers);

void tracers_free(struct tracers *tracers);
