/* A channel is one ring on each CPU. An event set is one event, opened on threads and inherited by
 * what they start, that writes into a channel. Failures leave errno set. */
#pragma once

#include "source/perf/access.h"
#include "source/perf/record.h"
#include "source/perf/ring.h"

struct cpu_ring {
    int cpu, fd;
    struct ring ring;
    const struct channel *channel;

    /* The oldest record, during a merge. */
    struct perf_record next;
    size_t next_size;
};

struct channel {
    struct perf_event_attr attr; /* Gives the records' layout. */
    VEC(struct cpu_ring) rings;
    size_t wake_size; /* If not 0, a ring wakes its reader this early. */

    void (*handle)(void *context, const struct cpu_ring *from, const struct perf_record *record);
    void *context;
};

/* Makes the rings. Each wakes `epoll_fd` when it is a quarter full. */
int channel_open(struct channel *channel, const struct perf_access *access, size_t ring_size,
                 int epoll_fd);
void channel_close(struct channel *channel);

/* Whether any ring has so little room that records may have been lost. */
bool channel_is_full(const struct channel *channel);

struct ring_list {
    struct cpu_ring **items;
    size_t count, capacity;
};

/* Hands every record up to `until_ns` to its channel's handler, in time order. The kernel publishes
 * a record before anything that depends on it can happen; so if `until_ns` was read from the clock
 * before this call, a mapping always comes before the samples in it, whichever CPUs they were on.
 */
void channels_merge(struct channel *channels, size_t count, uint64_t until_ns,
                    struct ring_list *heap);

struct attachment {
    uint64_t first_id, last_id;
};

struct event_set {
    VEC(int) fds;
    VEC(struct attachment) attachments;
};

/* Opens the event on one thread, for every CPU. */
int event_set_attach(struct event_set *set, const struct perf_event_attr *attr,
                     const struct channel *channel, pid_t tid);

/* Which call to event_set_attach() a record's id came from; a later call has a higher number. */
uint32_t event_set_attachment(const struct event_set *set, uint64_t id);

/* Whether a record's id came from this set, or from an event that was inherited from it. */
bool event_set_has(const struct event_set *set, uint64_t id);

void event_set_enable(const struct event_set *set, bool enabled);

/* All the records that found no room, if the kernel counts them. */
uint64_t event_set_lost(const struct event_set *set);

void event_set_close(struct event_set *set);
