/* Sees who ends a wait, where the kernel's wake events are denied. It chooses which waits get
 * probes and in which threads, within the debug registers that triggers leave free and within the
 * budget. It also finds the file behind a major fault. */
#pragma once

#include "source/waits/blockers/followed.h"

struct watch;

/* The arguments must outlive it. Without `sets_breakpoints`, it only looks at faults. */
struct watch *watch_new(struct survey *survey, struct budget *budget, struct followed *followed,
                        size_t stack_size, bool sets_breakpoints);

/* Accepts NULL. */
void watch_free(struct watch *watch);

/* Reads the hits, and moves the probes to the waits that now matter most. Call it at each drain,
 * with the number of debug registers that others may need. There are no probes while all waits have
 * less than the `least` urgency. */
void watch_update(struct watch *watch, unsigned reserved, enum urgency least);

/* Frees a process's debug registers until the next update, since triggers may be about to need
 * more of them. */
void watch_yield(struct watch *watch, pid_t pid);

/* The wait may be a major fault, and those seldom come alone. */
void watch_expect_faults(struct watch *watch, const struct wait *wait);

/* Call it before each EVENT_STATE is passed on, with the followed wait that it ends, or NULL. It
 * may send who ended that wait. If the wait was a major fault, it sends its file and its stack; it
 * can do that for a brief wait that was not read, too. Returns when the wait was released, or
 * UINT64_MAX. */
uint64_t watch_state(struct watch *watch, const struct event *state, const struct wait *ended,
                     bool is_brief_and_unread, struct sink sink);
