/* All that a report says, ready for any format. */
#pragma once

#include "analysis/between.h"
#include "analysis/comparison.h"
#include "analysis/explanation.h"
#include "analysis/groups.h"

#define MAX_EXPLANATIONS 5

struct report_options {
    struct between between;
    uint64_t triggers_from_ns; /* Earlier ones are not explained. */
    enum grouping by;
};

struct explanation_list {
    struct explanation *items;
    size_t count, capacity;
};

struct report {
    const struct input *input;
    struct catalog *catalog;
    struct range range;
    struct summary summary; /* Of the range. Its triggers are in time order. */

    enum grouping by;
    struct group_list groups;

    bool is_compared; /* There is a range, and enough besides it. */
    struct comparison comparison;

    struct explanation_list explanations; /* Of the longest triggers, in time order. */
    struct explanation_list slow_frames;  /* The slowest first. */
};

/* Reads the input, which must outlive the report; again for a range, and again for triggers and
 * frames. Free the report even on failure. */
int report_make(struct report *report, struct input *input, struct report_options options,
                struct error *err);
void report_free(struct report *report);

/* Whether there is GPU work to weigh against the thread's. */
bool report_has_gpu_verdict(const struct report *report, const struct explanation *explanation);

/* What to look at first. */
struct focus {
    struct range zoom; /* The range that was given, the longest trigger's surroundings, or zeros. */
    bool has_landmarks; /* There are markers or triggers. */
};

/* Reads the input just for the range, and rewinds it. `focus` may be NULL. */
int report_survey(struct input *input, struct between between, struct range *range,
                  struct focus *focus, struct error *err);
