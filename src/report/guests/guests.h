/* Why virtual CPUs left their guests, and for how long: from a kvm:kvm_exit sample to its thread's
 * next kvm:kvm_entry. Also how much of the main profile was sampled inside a guest. */
#pragma once

#include "analysis/rows.h"

struct vm_exit_total {
    const char *reason;
    uint64_t count;
    uint64_t ended, total_ns, longest_ns; /* Of those whose end was seen. */
};

struct guests {
    VEC(struct vm_exit_total) exits; /* The longest first. */
    const char *event;
    uint64_t guest_samples, samples;
};
