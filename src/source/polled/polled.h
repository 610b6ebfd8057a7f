/* What the samplers share that work without perf_event_open. At each tick it reads the threads'
 * states from /proc, and blocked threads' stacks from outside, none of which disturbs them.
 *
 * By itself it is the sampler `proc`. Another sampler embeds it, and adds a way to take the stacks
 * of running threads. */
#pragma once

#include "base/buffer.h"
#include "source/goroutines/goroutine_calls.h"
#include "source/polled/discovery.h"
#include "source/sampled_calls/sampled_calls.h"
#include "source/sampler.h"
#include "source/unread_stacks.h"

struct polled;

/* How a sampler takes running stacks. Any function may be NULL. */
struct stack_taker {
    const char *sampler; /* Its name. */
    const char *event;   /* What its samples count; NULL if it takes none. */

    /* Gives 0 if it can record this thread, or else an errno. `use` is what the errno is about. */
    int (*try_target)(pid_t tid);
    enum target_use use;

    /* Begins each tick, once or more: hands over the samples that have been taken, with
     * polled_add_sample(). */
    void (*collect)(struct polled *polled);

    /* Corrects the time that a sample stands for, once its thread has been polled. */
    uint64_t (*weigh)(struct polled *polled, struct watched_thread *thread, uint64_t cpu_ns);

    /* Ends each tick that the timer started. */
    void (*request)(struct polled *polled);

    void (*suspend)(struct polled *polled);
    void (*close)(struct polled *polled);
};

struct observation;

struct polled {
    struct source source;
    const struct stack_taker *taker;
    const struct source_config *config;
    const struct source_host *host;
    struct tasks *tasks; /* The target's. */
    struct discovery discovery;
    size_t stack_size;

    uint64_t period_ns, tick_ns; /* Between polls: as asked for, and as it is. */
    uint64_t now_ns;             /* Of the last poll. */
    struct pid_list computing;   /* The threads that it found running or preempted. */

    /* The rest is not for samplers. */
    struct waits *waits;
    struct unread_stacks unread_stacks;
    struct trigger_functions functions;
    struct sampled_calls calls;
    struct goroutine_calls *goroutine_calls;
    VEC(struct observation) observations;
    VEC(struct regs) sampled_regs;
    struct buffer sampled_stacks;
    struct frame_list frames;
    uint64_t rest_until_ns, checked_at_ns, stackless_ns;
    bool was_held_up;
};

/* How much of a stack to copy. With no kernel limit to heed, the default is larger than perf's. */
size_t polled_stack_size(const struct sampler_options *options);

/* Allocates `size` bytes of zeros that begin with a struct polled. `sample_hz` is the rate of
 * running stacks, or 0 for one at each poll. Refuses the options that need perf. */
struct polled *polled_open(const struct stack_taker *taker, size_t size, uint64_t sample_hz,
                           const struct sampler_options *options,
                           const struct source_config *config, const struct source_host *host,
                           struct error *err);

/* Copies a sample, which stands for `cpu_ns`. The stack starts at the stack pointer.
 * `runtime_frames` is as in struct stack_capture. */
void polled_add_sample(struct polled *self, struct watched_thread *thread, uint64_t time_ns,
                       uint64_t cpu_ns, const struct regs *regs, struct cursor stack,
                       struct cursor runtime_frames);

/* For a taker that needs only to read: 0 if the thread's mappings can be, or else an errno. */
int polled_try_mappings(pid_t tid);
