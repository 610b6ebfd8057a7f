/* Reports the calls of --on-slow's functions as spans, from stacks alone. A call lasts for as long
 * as every stack of its thread shows the function at the same depth, under the same caller, with
 * the same caller's registers. Calls that follow each other with no sleep between them, and agree
 * in all that, are taken for one. */
#pragma once

#include "source/ptrace/caller_regs.h"
#include "source/source.h"
#include "trigger/functions.h"

struct sampled_calls {
    size_t stack_size;
    const struct source_host *host;
    struct tasks *tasks;
    struct trigger_functions functions;
    struct map modules; /* The triggers' functions in each. */
    struct map calls;   /* The outermost open one, by trigger and thread. */
    struct caller_regs caller_regs;
    VEC(uint8_t) bytes;
};

void sampled_calls_init(struct sampled_calls *calls, const struct source_config *config,
                        const struct source_host *host, size_t stack_size);

/* Also tells of any function that was never found. */
void sampled_calls_free(struct sampled_calls *calls);

/* Fails for a name that is surely wrong. */
int sampled_calls_check(struct sampled_calls *calls, struct error *err);

void sampled_calls_sample(struct sampled_calls *calls, const struct event *sample,
                          const struct regs *regs, const struct stack_copy *copy);

/* Takes states and the stacks of waits. */
void sampled_calls_observe(void *context, const struct event *event);

void sampled_calls_tick(struct sampled_calls *calls, uint64_t now_ns);
