/* What readers need to know of a trigger's events.
 *
 * An EVENT_TRIGGER's arguments hold several things, told apart by reserved names: the function's
 * own arguments come first, and then "label.NAME", "span.title" and "usual.FIELD". Read them with
 * the functions here, whose results point into the event's arguments. */
#pragma once

#include "event/event.h"

#define MAX_TRIGGERS 8
#define MAX_LABELS 16

#define LABEL_ARG_PREFIX "label."
#define TITLE_ARG "span.title"

/* Pairs a trigger's event with its end. */
static inline uint64_t trigger_key(const struct event *event)
{
    uint64_t goroutine = event->trigger.goroutine;
    return (event->trigger.index << 32 | (uint32_t)event->tid) ^
           (goroutine << 35 | goroutine >> 29);
}

/* The id that Go gave the span's goroutine; 0 if there is none, or it is not known. */
static inline uint64_t trigger_goroutine(const struct event *event)
{
    return event->trigger.goroutine & GOROUTINE_UNREAD ? 0 : event->trigger.goroutine;
}

/* From the start of a trigger's cause to its end, once a timeline has measured it. */
static inline struct range trigger_span(const struct event *event)
{
    return (struct range){event->time_ns - event->trigger.lead_ns,
                          event->time_ns - event->trigger.lead_ns + event->dur_ns};
}

/* The arguments of the function or probe, which only --on-call keeps. */
struct args trigger_own_args(const struct event *event);

/* What --label kept, and a zone's arguments. Each is a number or an untrusted text. */
struct labels {
    struct arg items[MAX_LABELS];
    uint32_t count;
};

struct labels trigger_labels(const struct event *event);

/* The title that the process had given itself at the time, as in "postgres: ann shop [local]
 * UPDATE"; or NULL. */
const char *trigger_title(const struct event *event);

#define USUAL_BUCKETS 32

/* How long the spans of one trigger have lasted, slow ones included. */
struct usual {
    uint64_t count; /* Of those that had ended. 0 if nothing is known. */
    uint64_t p50_ns, p99_ns, longest_ns;

    /* If not 0, spans shorter than this were counted but not timed. They are in the bucket of this
     * length, and a percentile that equals it means "at most". */
    uint64_t resolution_ns;

    uint64_t buckets[USUAL_BUCKETS]; /* See usual_bucket_start_ns(). They add up to `count`. */
};

/* Bucket 0 is below 1 us, and each later one ends at twice its start. The last has no end. */
static inline uint64_t usual_bucket_start_ns(unsigned bucket)
{
    return bucket ? UINT64_C(1000) << (bucket - 1) : 0;
}

/* As of when the trigger fired, so the span that fired is not among them. */
struct usual trigger_usual(const struct event *event);

/* For writers. `args` gets up to USUAL_ARGS items, which point into `text`. Returns how many. */
#define USUAL_ARGS 6
#define USUAL_TEXT_SIZE (USUAL_BUCKETS * 21)
uint32_t usual_to_args(const struct usual *usual, struct arg *args, char text[USUAL_TEXT_SIZE]);
