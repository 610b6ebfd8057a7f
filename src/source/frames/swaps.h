/* Frames of OpenGL and Vulkan programs that have none of our code in them. A frame lasts from one
 * call of a swap function to the next. A program that draws on demand pauses between two: once the
 * thread has spent most of a frame in its event loop's wait, that frame is dropped, and the next
 * begins when the thread last wakes from there. A render thread pauses too, while it waits on a
 * condition variable for a main thread that is in such a wait.
 *
 * The perf sampler sets breakpoints where this says, and reports their hits. This stores the frames
 * as slices, and reports them as spans for --on-frame. Every function accepts NULL. */
#pragma once

#include "source/frames/swap_functions.h"
#include "source/source.h"

struct swaps;

/* NULL without --on-frame. */
struct swaps *swaps_new(const struct source_config *config, const struct source_host *host);
void swaps_free(struct swaps *swaps);

/* Gives the addresses in that mapping of the process that need a breakpoint, and returns how many.
 */
size_t swaps_find(struct swaps *swaps, const struct process *process, const struct mapping *mapping,
                  uint64_t addresses[MAX_SWAP_FUNCTIONS]);

void swaps_hit(struct swaps *swaps, const struct task *task, uint64_t address, uint64_t time_ns);

/* Takes each thread's states and stacks, in time order with the hits. */
void swaps_observe(struct swaps *swaps, const struct event *event);

/* The thread may have swapped unseen up to that time, so the open frame counts only from then. */
void swaps_miss(struct swaps *swaps, pid_t pid, pid_t tid, uint64_t until_ns);

void swaps_follow(struct swaps *swaps, const struct task_change *change);

/* All hits up to that time have been reported. If it returns true, more functions are known, and
 * swaps_find() must be called again for every mapping. */
bool swaps_tick(struct swaps *swaps, uint64_t now_ns);

/* After the last tick before a snapshot. */
void swaps_flush(struct swaps *swaps, uint64_t now_ns);
