/* Open perf events that write into a ring set's rings, and are switched and closed together.
 * All zeros is an empty set. Failures leave errno set. */
#pragma once

#include "source/perf/rings/ring_set.h"

struct open_event {
    int fd;
    uint64_t id;
};

/* The events that were opened on one target. */
struct attachment {
    uint64_t first_id, last_id;
};

struct event_set {
    VEC(struct open_event) events;
    VEC(struct attachment) attachments;
    bool is_attaching;
    uint64_t lost_by_closed;
};

/* The events that are opened next are on another target. */
void event_set_next_target(struct event_set *set);

/* Opens one event, in a group unless `group_fd` is -1, and writing to `ring` if that has a
 * descriptor. Returns its own descriptor, which the set keeps. */
int event_set_open(struct event_set *set, const struct perf_event_attr *attr,
                   struct event_target target, const struct perf_ring *ring, int group_fd);

/* Opens the event on a new target, for each of the ring set's CPUs. */
int event_set_attach_to(struct event_set *set, const struct perf_event_attr *attr,
                        const struct ring_set *ring_set, struct event_target target);

static inline int event_set_attach(struct event_set *set, const struct perf_event_attr *attr,
                                   const struct ring_set *ring_set, pid_t tid)
{
    return event_set_attach_to(set, attr, ring_set, (struct event_target){.id = tid});
}

/* The number of the target that an event was opened on. Later targets have higher numbers. */
uint32_t event_set_attachment(const struct event_set *set, uint64_t id);

/* Whether a record's id came from this set, or from an event that was inherited from it. */
bool event_set_has(const struct event_set *set, uint64_t id);

int event_enable(int fd, bool enabled);
void event_set_enable(const struct event_set *set, bool enabled);

/* All the records that found no room, if the kernel counts them. */
uint64_t event_set_lost(const struct event_set *set);

/* Closes the events whose thread has ended, as have all that inherited them, and removes their ids
 * from `ids`. */
void event_set_prune(struct event_set *set, struct map *ids);

/* The first goes on counting what the events lost. */
void event_set_empty(struct event_set *set);
void event_set_close(struct event_set *set);
