/* A capture as events in time order: the begins and ends of calls and gaps, a loss for each gap,
 * and counts of instructions. All three inputs with Intel PT come through here. */
#pragma once

#include "event/raw.h"
#include "source/intel_pt/capture.h"

struct pt_calls;

/* Decodes it all. The capture and the host must outlast the result, apart from the bytes of the
 * traces. If the host has a tap, the capture goes to that, and there are no events. */
struct pt_calls *pt_calls_new(struct pt_capture *capture, const struct raw_host *host);
void pt_calls_free(struct pt_calls *calls);

/* The next event, or NULL. It lasts until pt_calls_advance(), and has no `thread`. */
struct event *pt_calls_first(const struct pt_calls *calls);
void pt_calls_advance(struct pt_calls *calls);
