/* Finds the calls that were already open where a stretch of events begins, and whose entries have
 * been overwritten. Those that end within the stretch are named by their exits. The rest are still
 * in the ring's shadow (see layout.h). */
#pragma once

#include "source/calls/packer.h"

NAMED_VEC(call_events, struct call_event);

/* Replaces `entries` with those in the shadow. Call it before the events are copied, or a call that
 * ends in between is in neither. */
void open_calls_read_shadow(const struct ring_view *ring, struct call_events *entries);

/* Replaces `calls`, and reorders `shadow`. With no events, they are those that are open now. */
void open_calls_find(struct open_calls *calls, const struct call_event *events, size_t count,
                     struct call_events *shadow, struct signal_stack signal_stack,
                     bool has_switched);
