/* A runtime can stop the program's threads, to collect garbage or to do some other work at a
 * safepoint. Its own threads then share that work in many short turns, so the pause is the cause,
 * and they are not followed. The evidence is in stacks alone, and so needs no privilege. */
#pragma once

#include "analysis/causes/search.h"

#define GARBAGE_COLLECTION "a garbage collection"

/* What the thread is stopped for, in the catalog's text; or NULL if the wait is no such pause. */
const char *pause_of_wait(struct cause_search *search, const struct wait *wait, struct range range);

/* Whether a running thread is collecting garbage itself. */
bool stack_collects_garbage(struct cause_search *search, uint32_t stack);

/* If the thread was collecting garbage on both sides of the range: a stack of that. Otherwise 0. */
uint32_t collection_around(struct cause_search *search, uint32_t thread, struct range range);

/* Whether the thread spent that turn on a CPU as one of a collector's helpers. */
bool helps_collection(struct cause_search *search, uint32_t thread, struct range turn);
