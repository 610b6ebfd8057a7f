/* The kinds of trigger, and the triggers that a user has asked for. Neither changes once the
 * recording has started, so any thread may read them. */
#pragma once

#include "base/error.h"
#include "base/units.h"
#include "event/trigger.h"

/* Before a name, this says that it is a zone's and not a function's. */
#define ZONE_PREFIX "zone:"

/* Before PROVIDER:NAME, this says that it is a USDT probe. */
#define PROBE_PREFIX "usdt:"

/* What a trigger watches. That settles who reports it, and the form of the option's value. */
enum trigger_subject {
    SUBJECT_THREAD, /* TIME: spans that the trigger's type finds in a thread's events. */
    SUBJECT_FRAME,  /* TIME: frames. */
    SUBJECT_CALL,   /* FUNC=TIME: calls of a function, zones of that name, or spans A..B. */
    SUBJECT_ENTRY,  /* FUNC: each entry to a function. It has no length, and always fires. */
};

struct thread_spans;
struct trigger_spec;

/* A kind of trigger: a file in this folder, and a row in `trigger_types`. */
struct trigger_type {
    const char *option; /* "on-" and the kind, which is what files and reports call it. */
    const char *help;
    enum trigger_subject subject;

    /* What happened, as in "thread 7 went 50 ms without sleeping". The caller frees it. */
    char *(*describe)(const struct trigger_spec *spec, pid_t tid);

    /* For SUBJECT_THREAD, unless a source reports the spans. It gets each thread's events in time
     * order, and begins and ends spans. */
    void (*observe)(struct thread_spans *spans, const struct event *event);

    /* If not NULL, the note for a recording in which no span was reported. */
    const char *never_seen;
};

/* In the order of --help. */
extern const struct trigger_type *const trigger_types[];
extern const size_t trigger_type_count;

struct trigger_spec {
    const struct trigger_type *type;
    char *name;        /* The function or zone as the user wrote it, or else the kind. */
    uint64_t limit_ns; /* 0 for a percentile, whose limit only triggers_limit_ns() knows. */
    double percentile; /* Or 0. */

    /* For A..B: both points in full, and what reports call the span. Otherwise NULL. */
    char *begin, *end, *span_name;
};

/* All zeros is an empty one. */
struct trigger_list {
    struct trigger_spec items[MAX_TRIGGERS];
    size_t count;
};

/* Adds a trigger from the value of its option. */
int trigger_list_add(struct trigger_list *list, const struct trigger_type *type, const char *value,
                     struct error *err);
void trigger_list_free(struct trigger_list *list);

/* The index of the first trigger with that subject, or -1. */
int trigger_list_find(const struct trigger_list *list, enum trigger_subject subject);

static inline bool triggers_name_functions(const struct trigger_list *list)
{
    return trigger_list_find(list, SUBJECT_CALL) >= 0 ||
           trigger_list_find(list, SUBJECT_ENTRY) >= 0;
}

static inline bool triggers_use_breakpoints(const struct trigger_list *list)
{
    return triggers_name_functions(list) || trigger_list_find(list, SUBJECT_FRAME) >= 0;
}

static inline bool trigger_type_names_function(const struct trigger_type *type)
{
    return type->subject == SUBJECT_CALL || type->subject == SUBJECT_ENTRY;
}

static inline const char *trigger_type_kind(const struct trigger_type *type)
{
    return type->option + strlen("on-");
}

/* The name of the zones that set it off, or NULL if none can. */
const char *trigger_zone_name(const struct trigger_spec *spec);

/* What reports call it. */
const char *trigger_shown_name(const struct trigger_spec *spec);

/* usdt::run is a C++ function. */
static inline bool point_is_probe(const char *point)
{
    return strncmp(point, PROBE_PREFIX, strlen(PROBE_PREFIX)) == 0 &&
           point[strlen(PROBE_PREFIX)] != ':';
}

static inline bool trigger_has_probe(const struct trigger_spec *spec)
{
    return point_is_probe(spec->name) || (spec->end && point_is_probe(spec->end));
}

/* "20 ms", or "its p99". */
struct formatted trigger_limit_text(const struct trigger_spec *spec);

/* How many spans a percentile must have seen before it can fire. */
uint64_t trigger_warm_up_count(const struct trigger_spec *spec);
