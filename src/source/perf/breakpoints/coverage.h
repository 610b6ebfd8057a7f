/* Knows when each thread may have passed a point of A..B, or a swap function, unseen. No stack can
 * show that, so a span or frame counts only from the last such moment.
 *
 * Hits go unseen while their ring is full, and while their trigger is backed off; but never while
 * the thread is off the CPU. During a back-off each thread gets a one-shot breakpoint, and a new
 * one soon after each hit. One that stays unhit covers the thread as the real ones would, so a slow
 * span loses only its first moments. */
#pragma once

#include "source/perf/breakpoints/breakpoints.h"

/* The calls come in time order, among themselves and with the owner's other events. */
struct coverage_listener {
    /* The thread may have had hits up to that time that were not seen. */
    void (*missed)(void *context, size_t trigger, pid_t pid, pid_t tid, uint64_t until_ns);
    void (*one_shot_hit)(void *context, const struct task *task, struct site *site,
                         uint64_t time_ns);
    void *context;
};

/* Set the first group, and leave the rest zero. */
struct coverage {
    struct breakpoints *breakpoints;
    struct coverage_listener listener;

    struct map threads;                      /* By trigger and tid. */
    VEC(struct one_shot_hit) hits;           /* Those that are still to be told, latest first. */
    uint64_t rest_ns[MAX_TRIGGERS];          /* From one of a thread's one-shots to the next. */
    uint64_t put_off_since_ns[MAX_TRIGGERS]; /* If it is waiting to be switched on; or 0. */
    size_t one_shot_count;
    uint64_t ticked_ns;
};

void coverage_free(struct coverage *coverage);

/* For before the rings are read up to that time. */
void coverage_prepare(struct coverage *coverage, uint64_t now_ns);

/* For each hit of a real breakpoint. False if it must be ignored, as others near it may be lost. */
bool coverage_admit(struct coverage *coverage, const struct task *task, const struct site *site,
                    uint64_t time_ns);

/* These take every event that the tasks send, and each change to them. */
void coverage_observe(struct coverage *coverage, const struct event *event);
void coverage_follow(struct coverage *coverage, const struct task_change *change);

/* Tells the listener all up to that time, to which the rings have been read. */
void coverage_tick(struct coverage *coverage, uint64_t now_ns);

/* Takes the place of breakpoints_switch() for these triggers, and follows each coverage_tick().
 * Switching on may be put off, so as not to lose a slow span. */
void coverage_switch(struct coverage *coverage, size_t trigger, bool on);

bool coverage_has_one_shot(const struct coverage *coverage, size_t trigger, pid_t tid);
