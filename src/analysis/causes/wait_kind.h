/* What a wait is on, and how it ended. */
#pragma once

#include "analysis/causes/search.h"

/* What the innermost frames of a stack show, such as a sleep or a page fault. */
enum waited_on stack_waits_on(struct cause_search *search, uint32_t stack);

/* What the recorder found. Failing that, as in a file from another tool, what the stack shows. */
enum waited_on wait_kind(struct cause_search *search, const struct wait *wait);

/* The name of its object, or a runtime's words for that. It may be NULL. */
const char *wait_object_name(struct cause_search *search, const struct wait *wait);

bool wait_is_on_runtime_lock(struct cause_search *search, const struct wait *wait);

enum futex_use futex_use_of(struct cause_search *search, const struct wait *wait);

bool wait_has_evidence(const struct index *index, const struct wait *wait,
                       enum wait_evidence evidence);

/* The best clue to the one client that a set of descriptors waited for, or NULL. It has no pid if
 * the client's process is not known, and its name is then such as "its client". */
const struct clue *wait_client(struct cause_search *search, const struct wait *wait);

/* When it was over and the thread was ready to run, as nearly as is known. */
uint64_t wait_over_ns(const struct wait *wait);

bool wait_timed_out(const struct wait *wait);

/* Where thread states are estimates, a wait can seem to end a little before its timeout. */
bool wait_may_have_timed_out(const struct cause_search *search, const struct wait *wait);

/* Whether a signal or a timer ended it, and not the thing that it was waiting for. */
bool wait_was_cut_short(struct cause_search *search, const struct wait *wait);

/* Whether any of several unrelated things could end it, as in an event loop. */
bool wait_is_multiplexed(struct cause_search *search, const struct wait *wait);
