/* A list of events that can be amended, and that moves to a scratch file once it is long. It keeps
 * copies of arguments and branches, which otherwise last only for the call that brings them. */
#pragma once

#include "base/error.h"
#include "event/event.h"

struct spool;

struct spool *spool_new(void);
void spool_free(struct spool *spool);

/* Returns the event's place. An event of type 0 only keeps the place. It, or a slice, can be
 * replaced once. A replacement keeps the arguments that were there, and must have as many. */
uint64_t spool_append(struct spool *spool, const struct event *event);
void spool_replace(struct spool *spool, uint64_t place, const struct event *event);

/* Sends the events in order of place. It fails if the scratch file has failed at any time. */
int spool_replay(struct spool *spool, struct sink sink, struct error *err);
