/* Chooses the threads to poll at each tick, so that the cost does not grow with the number that are
 * idle. Threads that have run lately are polled every time. The others take turns in two queues:
 * one for those that wake now and then, and one for those that hardly ever have. */
#pragma once

#include "base/map.h"
#include "base/procfs.h"

struct watched_thread;

/* All zeros is a new one. */
struct turns {
    VEC(struct watched_thread *) due; /* At this tick. */

    /* Some of these threads may have ended. */
    struct pid_list active;
    struct {
        struct pid_list tids;
        size_t next;
    } queues[2];
    uint64_t sorted_at_ns;
};

/* `threads` holds a struct watched_thread for each id. */
bool turns_are_needed(const struct map *threads);

/* Whether a queue is so long that a thread's turn comes too seldom to time its sleeps. */
bool turns_are_slow(const struct turns *turns);

void turns_add(struct turns *turns, const struct map *threads, struct watched_thread *thread,
               uint64_t now_ns);

/* Says that the thread has run. */
void turns_promote(struct turns *turns, struct watched_thread *thread, uint64_t now_ns);

/* Fills in `due`. A thread for which `is_urgent` says so never has to wait for a turn. */
void turns_next(struct turns *turns, const struct map *threads, uint64_t now_ns,
                bool (*is_urgent)(void *context, pid_t tid), void *context);

void turns_free(struct turns *turns);
