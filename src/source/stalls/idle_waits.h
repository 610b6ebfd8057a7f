/* Learns which of a thread's waits are idle ones, in which it waits for its next request or event.
 *
 * Any wait for input may be one, unless the thread has an event loop further up its stack: then it
 * is a handler that blocks. In doubt a wait is idle, since that can only hide a stall and never
 * invent one.
 *
 * A background worker waits for input too, such as a database's reply, but only as part of a job.
 * Between jobs it sleeps, or waits on a lock. Such waits do not make a thread one that serves.
 *
 * This makes no system call. All zeros is a thread of which nothing is known. */
#pragma once

#include "source/waits/objects/sockets.h"

#define MAX_IDLE_WAITS 4

enum wait_class {
    WAIT_OTHER,  /* It is not for input: a sleep, a lock, a file, a child. */
    WAIT_READ,   /* For input on one socket or pipe. */
    WAIT_ACCEPT, /* For a connection. */
    WAIT_POLL,   /* poll() or select(), on several descriptors. */
    WAIT_QUEUE,  /* On a descriptor that gathers events: epoll, or io_uring. */
};

struct seen_wait {
    enum wait_class class;
    int fd; /* Of a queue, or else the lowest that it waits on; or -1. */
    uint64_t sp, pc;
    unsigned visits;   /* How many waits this stands for. */
    uint64_t inode;    /* What `fd` is, unless it is a queue. */
    bool is_read_call; /* And not a poll, which a busy thread may skip. */

    /* The rest is kept from one visit to the next. */
    bool has_side, has_listener, is_part_of_job;
    enum socket_side side;
};

struct idle_waits {
    struct seen_wait items[MAX_IDLE_WAITS]; /* The latest comes first. */
    size_t count;
};

/* Returns whether the wait is idle, and if so remembers it. */
bool idle_waits_take(struct idle_waits *waits, struct seen_wait wait);

/* Whether the latest wait cannot settle until it is known which side all its sockets are on. */
bool idle_waits_need_side(const struct idle_waits *waits);
void idle_waits_set_side(struct idle_waits *waits, enum socket_side side);

/* The thread sleeps, or waits on a lock, with this stack pointer. */
void idle_waits_rest(struct idle_waits *waits, uint64_t sp, bool is_on_lock);

/* A queue may be one that a pool's worker keeps for its jobs. It is, if the thread rests
 * outside it, and it holds no listener and no accepted connection.
 *
 * The first says whether a sleep or a futex wait, with this stack pointer, raises that question.
 * The second answers it, and a later answer may undo it, since a server's loop can start out empty.
 */
bool queue_may_be_for_jobs(const struct seen_wait *wait, uint64_t sp, bool is_on_condition);
void queue_set_serving(struct seen_wait *wait, bool is_serving);

/* For a wait whose descriptor the program has closed. */
void idle_waits_forget(struct idle_waits *waits, size_t index);

/* Whether the thread comes back to a wait, and did not just read something once. */
bool idle_waits_are_settled(const struct idle_waits *waits);

/* The system call that should have the breakpoint, given the one that has it, or 0. */
uint64_t idle_waits_choose_call(const struct idle_waits *waits, uint64_t watched_pc);

/* Whether a breakpoint on that system call sees the thread go idle between any two requests. */
bool idle_waits_are_all_at(const struct idle_waits *waits, uint64_t pc);

/* Whether a thread that makes that system call, with this stack pointer and first argument, is
 * going idle. */
bool idle_waits_match(const struct idle_waits *waits, uint64_t sp, uint64_t first_argument);
