/* Finds the running time that no sample stands for, where there is more of it than chance explains,
 * and says when it was and why. All zeros is one that has seen nothing. */
#pragma once

#include "event/catalog.h"
#include "event/info.h"

enum unsampled_cause {
    UNSAMPLED_SHORT_THREADS, /* Each thread's last part of a period, which may be all that it ran.
                              */
    UNSAMPLED_KERNEL,
    UNSAMPLED_OTHER,
    UNSAMPLED_CAUSE_END
};

/* A loss of this sort has its cause's name as its `kind`, a count of sampling periods, the length
 * of the stretch that they are spread over, and this argument. */
const char *unsampled_cause_name(enum unsampled_cause cause);

/* UNSAMPLED_CAUSE_END for any other loss. */
enum unsampled_cause unsampled_cause_of(const struct event *loss);

#define UNSAMPLED_STRETCHES 64

struct coverage {
    uint64_t running_ns, sampled_ns;
};

struct thread_coverage {
    struct coverage coverage;
    uint64_t last_ran_ns;
};

struct unsampled {
    uint64_t start_ns; /* Set this before the first event. */
    uint64_t samples, runs;
    bool has_losses;
    struct coverage whole;
    VEC(struct thread_coverage) threads; /* By id. */

    /* Neighbours are joined whenever they run out, so the memory is fixed. */
    struct coverage stretches[UNSAMPLED_STRETCHES];
    unsigned joins;
};

/* Takes a timeline's events, in any order. */
void unsampled_add(struct unsampled *unsampled, const struct event *event);

/* Gives the losses, in time order. The caller frees the list. */
struct event_list unsampled_losses(const struct unsampled *unsampled,
                                   const struct recording_info *info, uint64_t end_ns);
void unsampled_free(struct unsampled *unsampled);

/* The CPU time between samples that the recording asked for; 0 if it did not ask by time. */
uint64_t nominal_period_ns(const struct recording_info *info);
