/* Stalls whose causes are known. `planted NAME` makes one slow call of request() in the thread
 * "victim", and prints the right answer as JSON. With no name, it lists the names.
 *
 * Threads called "bystander" wake, lock and compute all along, and those called "waiter" queue for
 * the same lock as the victim. Neither causes anything. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "../workload.h"

#define STALL_S 0.08

struct stall {
    const char *name;
    void (*prepare)(void); /* Starts the other threads, and returns when the victim may call. */
    void (*wait)(void);    /* What the victim does in request(). */

    /* The first cause: its kind, its thread, a function on its stack, and how many waits lead to
     * it. `object` is part of its object, or of that of the first wait. */
    const char *kind, *thread, *function;
    int hops;
    const char *object;
};

extern const struct stall lock_stalls[], peer_stalls[], own_stalls[], design_stalls[];

pthread_t start_thread(const char *name, void (*run)(void));
pid_t start_process(const char *name, void (*run)(void));

/* The culprit calls the first once it has the lock, and that returns when the victim is about to
 * wait. Preparing calls the second. Both work between processes. */
void announce(void);
void await_announcement(void);

/* What a culprit can do for the length of a stall. */
void crunch(void);
void doze(void);
void flush(void);

/* Writes the file that flush() syncs, and returns its descriptor. */
int write_journal(void);

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), _exit(1)))
