/* Runs a merge of call stacks' events on a second core, a batch ahead of its reader. With one core,
 * or only one batch of events, it starts no thread. */
#pragma once

#include "event/catalog.h"
#include "event/merge.h"

struct ahead;

/* Until ahead_free(), the feeds may run on another thread. What their events point to must last.
 * `catalog` has the calls' functions. */
struct ahead *ahead_new(struct merge *merge, const struct catalog *catalog);
void ahead_free(struct ahead *ahead);

/* The next event, or NULL. It lasts until the next call, and its time and thread may be changed. */
struct event *ahead_next(struct ahead *ahead);
