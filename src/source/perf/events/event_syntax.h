/* Splits what -e was given into events, without knowing any of their names:
 *
 *     list  = item {"," item}
 *     item  = event | "{" event {"," event} "}" [":" modifiers]
 *     event = base [":" modifiers] | base "/" terms "/" [modifiers]
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#define EVENT_MODIFIERS "ukhIGHpPSDWe"

struct event_term {
    char *name;
    char *value; /* NULL if it has none. */
};

NAMED_VEC(event_terms, struct event_term);

struct event_spec {
    char *text; /* As written. */
    char *base;
    bool has_terms;
    struct event_terms terms;
    char *modifiers; /* Its own, then its group's. */
    bool is_in_braces;
    bool joins_group; /* That of the event before it. */
};

NAMED_VEC(event_specs, struct event_spec);

/* Appends to the list, which is to be freed even on failure. */
int event_specs_parse(struct event_specs *specs, const char *text, struct error *err);
void event_specs_free(struct event_specs *specs);

/* Appends terms such as "event=0x3c,edge". A value in single quotes may hold commas. */
void event_terms_parse(struct event_terms *terms, const char *text);
void event_terms_free(struct event_terms *terms);

/* In decimal, or in hex after 0x. A term with no value is 1. */
int event_term_number(const struct event_term *term, unsigned long long *number, struct error *err);
