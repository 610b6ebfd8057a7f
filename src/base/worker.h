/* A thread that runs jobs one at a time, in the order given. It takes no signals. */
#pragma once

#include <stddef.h>

struct worker;

struct worker *worker_new(const char *name);
void worker_submit(struct worker *worker, void (*run)(void *context), void *context);

/* Returns once every job submitted so far has run. */
void worker_wait(struct worker *worker);

/* Runs what is left first. */
void worker_free(struct worker *worker);

/* How many CPUs this thread may run on. */
size_t worker_cpu_count(void);

/* Runs the job on as many threads as there are CPUs to use, but no more than `most`, and returns
 * once all have. The caller's is one of them. */
void worker_run_everywhere(const char *name, size_t most, void (*run)(void *context),
                           void *context);
