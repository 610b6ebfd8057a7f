/* One thread's probes, as perf events that write to a small ring of their own. The kernel takes
 * each hit without stopping the thread. A probe turns itself off after a few hits, until they have
 * been read, so one in a hot place costs little. */
#pragma once

#include "source/perf/rings/ring.h"
#include "source/waits/releases/probes.h"
#include "trigger/triggers.h"

#define MAX_PROBES (DEBUG_REGISTERS + 2) /* Those for faults take no register. */

struct probe {
    enum probe_kind kind;
    uint64_t address;
};

struct set_probe {
    struct probe probe; /* Its kind is PROBE_NONE if this slot is free. */
    int fd;
    uint64_t id;
};

struct watchpoints {
    pid_t tid;
    int ring_fd;
    struct ring ring;
    struct perf_event_attr attr;
    struct set_probe slots[MAX_PROBES];
    bool awaits_minor_fault;
};

/* NULL if the thread has ended, or if perf or the limit on locked memory refuses. A small ring
 * takes one page, and its hits have only one caller. */
struct watchpoints *watchpoints_new(pid_t tid, size_t stack_size, bool is_small);
void watchpoints_free(struct watchpoints *watchpoints);

/* Makes these the thread's probes, leaving alone those that it has. Hits that have not been read
 * are lost with their probe. Returns false if any could not be set. */
bool watchpoints_set(struct watchpoints *watchpoints, const struct probe *probes, size_t count);

/* Lets PROBE_MINOR_FAULT take one hit. */
void watchpoints_await_minor_fault(struct watchpoints *watchpoints);

/* The registers and the stack last only for the call. */
typedef void hit_visitor(void *context, struct hit *hit, const struct regs *regs,
                         const struct stack_copy *stack);

/* Visits the new hits, whose times are on CLOCK_MONOTONIC. Returns false if a watchpoint may have
 * missed a write. */
bool watchpoints_read(struct watchpoints *watchpoints, hit_visitor *visit, void *context);
