/* Where the samples were: each event's top functions, and the main event's functions, source lines
 * and call tree. */
#pragma once

#include "analysis/rows.h"

struct sampled_event {
    const char *name;
    bool is_timed;
    struct amount total;
    uint64_t guest_samples;

    /* Both are ranked by self cost, and they are usually the same list. But all the samples of a
     * tracepoint are in one function of the kernel, which says nothing. Then the second list puts
     * each down to the code that entered the kernel. */
    struct function_totals functions, attributed;
};

struct profile_finding {
    VEC(struct sampled_event) events; /* In the order that they came, with their top functions. */
    VEC(struct sampled_event) ranked; /* The same: timed ones first, and then the most sampled. */

    struct sampled_event main;
    bool has_stacks;
    VEC(struct function_total) by_total; /* The attributed functions, without wrappers. */
    struct call_tree tree;

    /* The costliest first. Each has a stack that ends at the line. A sample belongs to the
     * innermost of its frames that has a line, so a line's cost includes its calls into the kernel
     * and into code without debug information. */
    struct tallies lines;
    bool wants_lines;
};
