/* Times one thread's absences from its idle wait, and reports them as spans. It is told, in time
 * order, what the scheduler, /proc and a breakpoint on the idle wait have shown. It makes no system
 * call.
 *
 * Most waits are too short to be looked at. Such a wait counts as idle, unless the breakpoint was
 * on and shows that the thread did not go to its idle wait. */
#pragma once

#include "trigger/triggers.h"

enum wait_verdict { VERDICT_UNKNOWN, VERDICT_IDLE, VERDICT_AWAY };

/* The owner fills in the first four fields, and zeros the rest. */
struct absence {
    struct triggers *triggers;
    size_t trigger;
    pid_t pid, tid;

    /* For the owner to set. With no breakpoint, a loop that never sleeps looks like a stall. */
    bool has_breakpoint;
    bool sees_every_pass; /* While it is on, the breakpoint misses none. */

    /* When it last made its idle wait's call from another depth. That may be the same wait:
     * CPython's stack changes as it warms up. */
    uint64_t other_hit_ns;

    /* It may take requests without its idle wait, which only looks at its connection show; and it
     * has been found to. */
    bool needs_looks, has_skipped_wait;

    uint64_t start_ns, sure_ns;        /* 0 while the thread is idle. */
    struct span span;                  /* Begun only once the absence has proved to be one. */
    uint64_t blind_since_ns;           /* The breakpoint has been off since then; or 0. */
    uint64_t away_ns;                  /* How long it has been in other waits, before this one. */
    uint64_t wait_since_ns;            /* 0 unless the thread is blocked. */
    enum wait_verdict verdict;         /* On that wait. */
    bool follows_no_pass;              /* The breakpoint was on, and was not hit before it. */
    bool may_be_idle;                  /* What the breakpoint says of it. */
    bool has_just_passed;              /* The thread has not been blocked since its last pass. */
    uint64_t running_since_ns, ran_ns; /* Its time on a CPU since that pass. */
    bool is_start_guessed;             /* It began after a wait that only passed for idle. */
    bool has_unread_wait;              /* That or a later one followed no pass, unread. */
    uint64_t looked_ns;                /* The last look at its connection. */
    bool was_unwatched;                /* It has run for long between two looks. */
    uint64_t doubted_until_ns;         /* What seems to come before this is a guess. */
};

/* For a thread that is found away from its idle wait, and last woke up at that time. */
void absence_begin(struct absence *absence, uint64_t time_ns);

void absence_set_state(struct absence *absence, enum thread_state state, uint64_t time_ns);

/* On the wait that the thread is in. */
void absence_judge(struct absence *absence, enum wait_verdict verdict);

/* The thread made the system call of its idle wait. */
void absence_pass(struct absence *absence, uint64_t time_ns);

/* The breakpoint went off, or came back on. */
void absence_set_blind(struct absence *absence, bool is_blind, uint64_t time_ns);

/* The thread may have been in its idle wait at any time in this stretch, whatever it is told. */
void absence_doubt(struct absence *absence, struct range stretch);

/* False while the thread is in a wait that is, or may be, its idle one. */
bool absence_is_under_way(const struct absence *absence);

/* The thread's connection was looked at. The look may not tell what became of the one before. */
void absence_look(struct absence *absence, bool is_telling, uint64_t time_ns);

void absence_tick(struct absence *absence, uint64_t now_ns);

/* Drops the present absence. The next begins after the next idle wait. */
void absence_cut(struct absence *absence, uint64_t time_ns);
