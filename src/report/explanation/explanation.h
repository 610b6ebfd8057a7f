/* What a thread did while a trigger's cause or a slow frame lasted. This is not a finding of its
 * own: those of triggers and of frames each hold a list of explanations. */
#pragma once

#include <stdio.h>

#include "analysis/causes/rows.h"
#include "analysis/rows.h"

#define MAX_EXPLANATIONS 5

enum bottleneck { BOTTLENECK_GPU, BOTTLENECK_DISPLAY, BOTTLENECK_CPU, BOTTLENECK_END };

/* The thread waited on the GPU when it was blocked, or in a call that waits, while any of its
 * process's queues had work running. It waited on the display when it was in a call that does so,
 * with the GPU idle. The rest of the time is the CPU's. */
struct gpu_verdict {
    bool applies;
    enum bottleneck largest;
    uint64_t waited_ns[BOTTLENECK_END], gpu_busy_ns;
};

enum part_kind { PART_CALLS, PART_OWN_CODE, PART_RUNNABLE, PART_UNSAMPLED, PART_REST };

/* A row of an outline. Calls go from the stack `first` down to `last`; own code is that of `last`.
 */
struct part {
    enum part_kind kind;
    uint32_t first, last, depth;
    uint64_t dur_ns;
};

/* A function that took most of a slow span, and next to none of the others' time. */
struct unusual {
    uint32_t function; /* 0 if there is none. */
    uint64_t own_ns, others_ns, all_others_ns;
};

struct explanation {
    /* The owner sets these. A slow frame takes the shape of a trigger, and has a track. */
    struct event trigger;
    uint32_t frame_track;

    struct range whole; /* Its span, before that was cut to the report's range. */
    struct causes causes;
    struct unusual unusual;

    const char *title;
    bool is_instant; /* A call or a crash, so there is no time to explain. */
    uint64_t state_ns[THREAD_STATE_END];
    struct gpu_verdict verdict;
    struct slice_table slices[SLICE_KIND_END]; /* The thread's, and its process's GPU work. */

    /* Of running and blocked time. Its stacks begin at the trigger's function, if there is one, and
     * a wait's stack ends in "[blocked]". */
    struct call_tree tree;
    VEC(struct part) outline;
    struct wakers wakers;
    uint64_t notable_ns;   /* A slice or waker with less time than this is not worth a line. */
    uint64_t unsampled_ns; /* Running time that has no samples, if there is much of it. */
};

struct explanations {
    struct explanation *items;
    size_t count, capacity;
    size_t rows; /* How many lines each one's outline may take. */
};

struct analysis;
struct subject;
struct json;

/* These are for the steps of the owner's finder. Planning cuts each span to the report's range. */
void explanations_plan(struct explanations *explanations, struct analysis *analysis);
void explanations_find(struct explanations *explanations, const struct analysis *analysis);
void explanations_free(struct explanations *explanations);

/* These are for its printer. JSON gets fields, in an object that is open. */
void print_explanation(FILE *out, const struct subject *about,
                       const struct explanation *explanation, size_t rows);
void json_explanation(struct json *json, const struct subject *about,
                      const struct explanation *explanation);
