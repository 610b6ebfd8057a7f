/* What one trigger has seen so far: how many spans, how long they were, and the limit that follows
 * from that. It also words the account of a trigger that did not fire. */
#pragma once

#include "base/intern.h"
#include "event/notes.h"
#include "trigger/histogram.h"
#include "trigger/spec.h"

/* Stands for the limit of a percentile that is still warming up. */
#define NO_LIMIT UINT64_MAX

struct tally {
    uint64_t limit_ns;
    uint64_t count, longest_ns; /* Of all spans, open and partly seen ones included. */
    bool is_partial;            /* There may have been more. */
    bool is_estimated;          /* The longest was not timed exactly. */
    struct histogram lengths;   /* Of the spans that were seen whole. */
    uint64_t limit_count;       /* How many of those the limit was worked out from. */

    /* The same lengths, for each name that the processes have. */
    struct intern programs;
    VEC(struct histogram) program_lengths;
};

/* The tally must be all zeros, or one that is in use. */
void tally_reset(struct tally *tally, const struct trigger_spec *spec);
void tally_free(struct tally *tally);

/* The lengths of one program's spans. NULL once there are too many programs. */
struct histogram *tally_lengths_of(struct tally *tally, const char *program);

/* Brings a percentile's limit up to date. */
void tally_update_limit(struct tally *tally, const struct trigger_spec *spec);

/* Says that the trigger did not fire, and what it saw. `more` is appended to the sentence. */
void tally_send_note(const struct tally *tally, const struct trigger_spec *spec, const char *more,
                     struct note_sink notes);
