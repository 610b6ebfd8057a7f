/* Reports the calls of --on-slow's functions as spans, from stacks alone. A call lasts for as long
 * as every stack of its thread shows the function at the same depth, under the same caller, with
 * the same caller's registers, and inner_calls.h finds no sign of a second call.
 *
 * Short calls in a row can agree in all that. So several stacks are joined into one span only with
 * a reason. It is proof if no caller has a loop, or if the only loop is the caller's own and its
 * code counts the calls in a register. It is not proof if the caller's registers have merely been
 * seen to differ between calls, or the thread is known to sleep between calls; such a span is of
 * "one or more calls". With no reason, only single waits are timed, and a note tells of the rest.
 *
 * A sampler with breakpoints times native functions itself, and leaves to this only those of
 * named_frames.h. There frame_watch.h gives proof; for an inlined call, only during one call
 * that it makes. */
#pragma once

#include "source/sampled_calls/caller_regs.h"
#include "source/sampled_calls/loops.h"
#include "source/source.h"
#include "trigger/functions.h"

struct sampled_calls {
    size_t stack_size;
    uint64_t period_ns; /* Between two stacks of a running thread. */
    const struct source_host *host;
    struct tasks *tasks;
    struct trigger_functions *functions;
    struct map modules;  /* The triggers' functions in each. */
    struct map calls;    /* The outermost open one, by trigger and thread. */
    struct map habits;   /* By trigger and thread. */
    struct map counters; /* By call site: the registers that have differed between its calls. */
    struct loops loops;
    size_t watch_count;
    bool has_claimed_watch;
    bool was_named[MAX_TRIGGERS]; /* A runtime has shown its function. */
    struct caller_regs caller_regs;
    VEC(uint8_t) bytes;
};

/* `functions` must outlive it. `stack_size` is the most of a stack that the sampler copies, or 0 if
 * it passes no copies on. */
void sampled_calls_init(struct sampled_calls *calls, const struct source_host *host,
                        struct trigger_functions *functions, size_t stack_size, uint64_t period_ns);
void sampled_calls_free(struct sampled_calls *calls);

/* Fails for a name that is surely wrong. */
int sampled_calls_check(struct sampled_calls *calls, struct error *err);

void sampled_calls_sample(struct sampled_calls *calls, const struct event *sample,
                          const struct regs *regs, const struct stack_copy *copy);

/* Takes states, the stacks of waits, and the samples of a sampler with breakpoints. */
void sampled_calls_observe(void *context, const struct event *event);

/* As triggers_doubt_waits(). */
void sampled_calls_doubt_waits(struct sampled_calls *calls, pid_t tid, struct range stretch);

bool sampled_calls_has_thread(const struct sampled_calls *calls, pid_t tid);

void sampled_calls_tick(struct sampled_calls *calls, uint64_t now_ns);
