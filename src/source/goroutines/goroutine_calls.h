/* Times the calls of --on-slow's Go functions by goroutine, so that a call is followed while it
 * parks, moves to another thread, or has its stack copied. A call is known by its goroutine and its
 * return address, neither of which changes.
 *
 * Once a call has lasted a few milliseconds, its goroutine is read at each tick. If that is not
 * running, its stack shows whether the call goes on, and where it waits. If it is, samples do.
 *
 * That two such stacks show one call is known in one of three ways: a breakpoint reports each
 * entry, the goroutine has not run in between, or its frame is watched. While entries are not
 * reported, all goroutines are read in turn, so a call that parks for its limit is found with any
 * sampler. */
#pragma once

#include "source/source.h"
#include "trigger/functions.h"

struct goroutine_calls;

/* What a sampler with breakpoints adds. Each gives the time since when every hit at that address of
 * the process has been reported, or UINT64_MAX. */
struct goroutine_hits {
    uint64_t (*seen_since_ns)(void *context, pid_t pid, size_t trigger, uint64_t address);
    void *context;
};

/* `hits` may be all zeros. The others must outlive it. */
struct goroutine_calls *goroutine_calls_new(const struct source_host *host,
                                            const struct trigger_functions *functions,
                                            struct goroutine_hits hits);
void goroutine_calls_free(struct goroutine_calls *calls);

/* A breakpoint's hit, in the goroutine whose struct is at `g`. */
struct goroutine_hit {
    const struct task *task;
    size_t trigger;
    uint64_t g, address, time_ns;
};

/* At a function's call point. */
void goroutine_calls_enter(struct goroutine_calls *calls, struct goroutine_hit hit, uint64_t cfa,
                           uint64_t return_address);

/* At an address that calls return to. */
void goroutine_calls_return(struct goroutine_calls *calls, struct goroutine_hit hit);

/* At either point of a span A..B, or at one that is both. */
void goroutine_calls_pass(struct goroutine_calls *calls, struct goroutine_hit hit, bool ends,
                          bool begins);

/* Takes threads' states and stacks, in time order with the hits. Only for a sampler that has those.
 */
void goroutine_calls_observe(struct goroutine_calls *calls, const struct event *event);

/* All hits up to that time have been reported. */
void goroutine_calls_tick(struct goroutine_calls *calls, uint64_t now_ns);

/* Whether no tick is needed until a thread runs again. */
bool goroutine_calls_are_at_rest(const struct goroutine_calls *calls);

/* What breakpoints could do for one trigger in one process, as of the last tick. */
struct goroutine_wants {
    uint64_t slow_return;   /* The return address of the oldest call that may fire, or 0. */
    uint64_t latest_return; /* That of the latest call, or 0. */

    /* The call point and the age of the oldest running call that only its entries can tell from
     * many short ones; or zeros. */
    uint64_t unsure_entry, unsure_ns;
};

struct goroutine_wants goroutine_calls_wants(const struct goroutine_calls *calls, pid_t pid,
                                             size_t trigger);
