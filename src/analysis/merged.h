/* One profile by stack and thread, merged from the totals of one input or of many. It has a catalog
 * of its own, so each input can be closed before the next is opened. */
#pragma once

#include "analysis/overlap.h"
#include "analysis/totals.h"

struct merge_options {
    bool blocked;   /* Add up blocked time, and not the samples of each input's main event. */
    bool with_rest; /* Also find the usual costs, from the time outside the range. */
    bool by_name;   /* Functions of different builds of a module are the same if their names are. */
};

#define MERGED_NO_STACK "[no stack]"

struct merged_thread {
    const char *host, *process_name, *name; /* Each may be empty. */
    pid_t pid, tid;
};

struct merged {
    struct merge_options options;
    struct catalog *catalog;
    VEC(struct merged_thread) threads; /* Rows refer to these, and not to the catalog's. */
    struct intern thread_ids;
    struct tallies rows; /* What had no stack is under a frame called MERGED_NO_STACK. */
    struct amount total;

    enum measure measure;
    const char *event; /* What is counted; empty while there is nothing. */
    bool is_timed;
    const char *target; /* The first input's program, without its arguments. */
    size_t input_count;
    struct overlap overlap;
    uint64_t length_ns, rest_ns;         /* Each is the sum over the inputs. */
    uint64_t start_unix_ns, end_unix_ns; /* Around them all; zeros if none has a wall clock. */
    bool lacks_rest;                     /* Some input has too little to compare its range with. */
};

struct merged *merged_new(struct merge_options options);
void merged_free(struct merged *merged);

/* Reads the input. It fails if its samples count something else than those so far. */
int merged_add(struct merged *merged, struct input *input, struct range range, struct error *err);

/* Makes the usual costs those of another profile, times `scale`. Both must be by name. It fails if
 * the two count different things. */
int merged_compare(struct merged *merged, const struct merged *usual, double scale,
                   struct error *err);
