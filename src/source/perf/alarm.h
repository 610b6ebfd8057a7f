/* Lets the recorder sleep while no thread of the target runs, and wakes it as soon as one does.
 *
 * With eBPF, the program that logs switches sounds the alarm. Perf can wake a reader only at a mark
 * that is fixed when its ring is made, so without eBPF each thread gets a bell: an event for its
 * switches, with a ring of its own that wakes the reader at every record. Setting the alarm gives
 * that ring room for just one, so a thread pays for no more than that. */
#pragma once

#include "source/ebpf/programs.h"
#include "source/perf/rings/plan.h"

/* The owner fills in the first five members, and zeros the rest. */
struct alarm {
    const struct ring_set *ring_sets; /* RING_ROLE_COUNT of them. */
    const struct tasks *tasks;
    const struct triggers *triggers;
    struct ebpf_programs *programs; /* If they log the switches; otherwise NULL. */
    int epoll_fd;                   /* It becomes readable when the alarm goes off. */

    uint64_t read_position, active_at_ns; /* Of the switches and samples, and when it moved. */
    struct map bells;                     /* By tid. */
    uint64_t failed_at_ns;                /* When bells could last not be opened; or 0. */
};

/* For after each drain. True if the target is idle and the alarm is set. */
bool alarm_set(struct alarm *alarm, uint64_t now_ns);

/* Takes each change to the tasks. */
void alarm_follow(struct alarm *alarm, const struct task_change *change);

/* For when the target is busy, since a bell adds to each switch; and for the end. */
void alarm_close_bells(struct alarm *alarm);
