/* Why virtual CPUs left their guests, and for how long: from a kvm:kvm_exit sample to its thread's
 * next kvm:kvm_entry. All zeros is an empty table. */
#pragma once

#include "event/catalog.h"

struct vm_exit_total {
    const char *reason; /* The table's. */
    uint64_t count;
    uint64_t ended, total_ns, longest_ns; /* Of those whose end was seen. */
};

struct vm_exit_list {
    struct vm_exit_total *items;
    size_t count, capacity;
};

struct open_vm_exit {
    uint32_t reason; /* Zero if the thread is in none. */
    uint64_t time_ns;
};

struct vm_exits {
    struct intern reasons;
    struct vm_exit_list totals;    /* By reason, less one. */
    VEC(struct open_vm_exit) open; /* By thread. */
};

/* Takes samples of any event, in time order. */
void vm_exits_add(struct vm_exits *exits, const struct event *sample);
void vm_exits_free(struct vm_exits *exits);

/* A copy of the totals, longest first. */
struct vm_exit_list vm_exits_ranked(const struct vm_exits *exits);
