/* The perf sampler's side of triggers on points. It owns their breakpoints, reports the hits as
 * spans, and turns a breakpoint off while it would cost the target more than its budget. */
#pragma once

#include "source/perf/rings/ring_set.h"
#include "source/source.h"

struct breakpoint_hits;

/* It makes itself the handler of `ring_set`, and the observer of the target's tasks. Returns NULL
 * if no trigger uses breakpoints. All the functions below then do nothing. */
struct breakpoint_hits *breakpoint_hits_new(const struct source_config *config,
                                            const struct source_host *host,
                                            struct ring_set *ring_set);
void breakpoint_hits_free(struct breakpoint_hits *hits);

/* These two are as in struct source_type. */
int breakpoint_hits_check(struct breakpoint_hits *hits, struct error *err);
void breakpoint_hits_follow(struct breakpoint_hits *hits, const struct task_change *change);

/* If the sample was taken in the trap of one of our breakpoints, this gives its user stack a leaf
 * that says so. The new frames last until the next call. */
void breakpoint_hits_mark_sample(struct breakpoint_hits *hits, const struct task *task,
                                 struct raw_stack *stack);

/* Call the first before the rings are read up to `now_ns`, and the second afterwards. */
void breakpoint_hits_prepare(struct breakpoint_hits *hits, uint64_t now_ns);
void breakpoint_hits_tick(struct breakpoint_hits *hits, uint64_t now_ns);

/* Whether no tick is needed until a thread runs again, as of the last one. */
bool breakpoint_hits_are_at_rest(const struct breakpoint_hits *hits);

/* For after the rings have been read for a snapshot. */
void breakpoint_hits_flush(struct breakpoint_hits *hits, uint64_t now_ns);
