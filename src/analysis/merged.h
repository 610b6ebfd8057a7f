/* Totals by stack and thread, of one input or of many. They have a catalog of their own, so each
 * input can be closed before the next is opened. */
#pragma once

#include "input/input.h"

struct merge_options {
    bool blocked;   /* Add up blocked time, and not the samples of each input's main event. */
    bool with_rest; /* Also find what the time outside the range went to. */
};

#define MERGED_NO_STACK "[no stack]"

enum measure {
    MEASURE_SAMPLES,
    MEASURE_WAITS,
    MEASURE_CALLS, /* Self time, for an input that has traced calls and no samples. */
};

struct merged_thread {
    const char *host, *process_name, *name; /* Each may be empty. */
    pid_t pid, tid;
};

struct merged_amount {
    uint64_t count; /* Of samples, waits or calls. */
    uint64_t cost;  /* Nanoseconds if it is timed, and otherwise in the event's unit. */
    double usual;   /* The cost outside the range, scaled to the range's length. */
};

struct merged_row {
    uint32_t stack; /* Never 0: what has no stack is under a frame that says so. */
    uint32_t thread;
    struct merged_amount amount;
};

struct merged {
    struct merge_options options;
    struct catalog *catalog;
    VEC(struct merged_thread) threads;
    VEC(struct merged_row) rows; /* One for each stack and thread, in the order that they came. */
    struct merged_amount total;

    enum measure measure;
    const char *event; /* What is counted; empty while there is nothing. */
    bool is_timed;
    const char *target; /* The first input's. */
    size_t input_count;
    uint64_t length_ns, rest_ns;         /* Each is the sum over the inputs. */
    uint64_t start_unix_ns, end_unix_ns; /* Around them all; zeros if none has a wall clock. */
    bool lacks_rest;                     /* Some input has too little to compare its range with. */

    struct intern thread_ids;
    struct map row_places;
};

struct merged *merged_new(struct merge_options options);
void merged_free(struct merged *merged);

/* Reads the input. It fails if its samples count something else than those so far. */
int merged_add(struct merged *merged, struct input *input, struct range range, struct error *err);

static inline void merged_amount_add(struct merged_amount *sum, struct merged_amount more)
{
    sum->count += more.count;
    sum->cost += more.cost;
    sum->usual += more.usual;
}
