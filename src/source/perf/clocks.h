/* The clocks whose samples eBPF passes on. They are either on the target's threads or on the CPUs,
 * whichever costs less at the time.
 *
 * A thread's own clock costs nothing while the thread waits. But stopping and starting it at each
 * switch reprograms the CPU's timer, which takes microseconds in a virtual machine, and a thread
 * that ends within one period gets no sample. A CPU's clock has neither fault, but interrupts
 * whatever runs there. So the CPUs' clocks take over while the target is busy, and the threads' are
 * closed. The programs count only one kind at any moment, so no time is sampled twice.
 *
 * A few threads' clocks are inherited by the threads that they start, and take a descriptor each.
 * The programs keep the rest open, and wake the recorder at a birth so that it can open another. */
#pragma once

#include "source/ebpf/programs.h"
#include "source/perf/rings/event_set.h"
#include "target/tasks.h"

struct clocks;

/* `attr` is that of the sampled clock. The programs and the tasks must outlive the clocks. */
struct clocks *clocks_new(struct ebpf_programs *programs, const struct tasks *tasks,
                          const struct perf_event_attr *attr);

/* Accepts NULL. */
void clocks_free(struct clocks *clocks);

/* Each returns -1 with errno set on failure. A thread's clock may wait for its exec. A CPU's tells
 * the ring when the kernel throttles it. */
int clocks_add_thread(struct clocks *clocks, pid_t tid, bool before_exec);
int clocks_add_cpu(struct clocks *clocks, const struct perf_ring *samples);

void clocks_remove_cpus(struct clocks *clocks);

/* Takes each change to the tasks, and before that the kernel's record of each birth. */
void clocks_follow(struct clocks *clocks, const struct task_change *change);
void clocks_note_birth(struct clocks *clocks, const struct perf_record *fork);

/* For after each drain, with the number of switches so far. Returns -1 with errno set if a thread
 * that is alive could not be given a clock. */
int clocks_tick(struct clocks *clocks, uint64_t switch_count, uint64_t now_ns);

/* Whether the next tick may be put off. */
bool clocks_are_settled(const struct clocks *clocks);
