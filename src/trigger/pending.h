/* The snapshot that triggers have asked for and that is not yet due. It waits for their spans to
 * end, and then for --after. Triggers that fire meanwhile join it. All zeros means that there is
 * none. */
#pragma once

#include "base/map.h"
#include "base/units.h"
#include "trigger/spec.h"

/* How long triggers can join a snapshot, and how long it waits before it is first saved. */
#define PENDING_CAP_NS (3 * SECOND)

struct pending {
    size_t count;        /* Of triggers. */
    struct event first;  /* Only its thread and index are kept. */
    bool may_be_several; /* Of the first: see struct span. */
    uint64_t earliest_ns, earliest_cause_ns;
    uint64_t due_ns, deadline_ns;
    uint64_t longest_ns; /* Among those that have ended. */
    struct map open;     /* By trigger_key(): when the cause began. */
};

/* Takes EVENT_TRIGGER and EVENT_TRIGGER_END. */
void pending_add(struct pending *pending, const struct event *event, uint64_t after_ns);

/* Ends the open span of the event's trigger and thread. False if there is none. */
bool pending_end(struct pending *pending, const struct event *event, uint64_t after_ns);

/* Whether its spans have ended, and --after has passed. It is due then, or else at the cap. */
bool pending_is_over(const struct pending *pending, uint64_t now_ns);
bool pending_is_due(const struct pending *pending, uint64_t now_ns);

/* When its oldest open span began. With none, it gives the deadline. */
uint64_t pending_open_since_ns(const struct pending *pending);

/* How long its worst trigger has lasted. */
uint64_t pending_severity_ns(const struct pending *pending, uint64_t now_ns);

/* What happened, in words. The caller frees it. */
char *pending_headline(const struct pending *pending, const struct trigger_list *triggers);

void pending_clear(struct pending *pending);
