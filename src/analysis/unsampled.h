/* Finds the running time that no sample stands for, where there is more of it than chance explains,
 * and says when it was and why. */
#pragma once

#include "event/catalog.h"
#include "event/info.h"

enum unsampled_cause {
    UNSAMPLED_SHORT_THREADS, /* A thread ended before its next sample was due. */
    UNSAMPLED_KERNEL,
    UNSAMPLED_OTHER,
    UNSAMPLED_CAUSE_END
};

const char *unsampled_cause_name(enum unsampled_cause cause);

/* UNSAMPLED_CAUSE_END for any other loss. */
enum unsampled_cause unsampled_cause_of(const struct event *loss);

struct unsampled;

/* `start_ns` is where the range begins. */
struct unsampled *unsampled_new(uint64_t start_ns);

/* Takes a timeline's events, in any order. */
void unsampled_add(struct unsampled *unsampled, const struct event *event);

/* Gives the time as loss events in time order, for the caller to free. Each has a cause and a CPU
 * time, a count of sampling periods, and the length of the stretch that they are spread over. */
struct event_list unsampled_losses(const struct unsampled *unsampled,
                                   const struct recording_info *info, uint64_t end_ns);

/* It may be NULL. */
void unsampled_free(struct unsampled *unsampled);

/* The CPU time between samples that the recording asked for; 0 if it did not ask by time. */
uint64_t nominal_period_ns(const struct recording_info *info);
