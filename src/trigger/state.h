/* The state that triggers.c and span.c share. */
#pragma once

#include "trigger/startup.h"
#include "trigger/tally.h"
#include "trigger/triggers.h"

/* A span may be said to have begun this much earlier than is sure, plus half the limit. It may
 * have ended this much later than is said, plus a sixteenth of its length. */
#define LONGEST_GUESS_NS (10 * MILLISECOND)

#define FIRED_UNIT (1 << 16)

struct thread_spans {
    struct triggers *triggers;
    size_t trigger;
    struct map open;          /* By tid: a struct span. */
    struct map doubted_until; /* By tid: the time of a state before this is a guess. */

    /* The longest span that was part of a start-up, and its end. */
    struct span startup;
    uint64_t startup_end_ns;
};

struct trigger {
    struct tally tally;
    struct thread_spans threads;
    uint64_t fired_count;
    const char *hint;
    bool is_exact, gets_only_slow_spans;
    bool was_found, has_failed;
};

struct triggers {
    const struct trigger_list *list;
    struct sink sink;
    struct note_sink notes;
    struct target_reader reader;
    struct trigger_listener listener;
    uint64_t began_ns, sampling_period_ns;
    struct startups startups;
    struct map first_stacks; /* By tid: the time of the first stack that the sampler gave. */
    struct map open_counts;  /* By tid: how many spans are open, plus FIRED_UNIT for each fired. */
    unsigned breakpoints;
    struct map details; /* Those of all open spans, by their address. */
    struct trigger items[MAX_TRIGGERS];
};

/* From now on a source of exact spans serves the trigger, and samples do not. */
void triggers_silence_sampler(struct triggers *triggers, size_t index);
