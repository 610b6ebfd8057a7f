/* What the find.c of a finding has to work with, and what it provides. */
#pragma once

#include "analysis/index.h"
#include "base/units.h"
#include "report/report.h"

/* All that is pointed to here outlives the printing, so a finding's value may point into it. */
struct analysis {
    const struct input *input;
    struct catalog *catalog;
    struct report_options options;
    struct range range;
    const struct totals *totals, *whole; /* Of the range, and of the whole recording. */
    const struct profile *main;          /* The range's profile of the recording's main event. */

    VEC(struct index_request) wanted; /* A finder's plan() adds what it needs an index of. */
    struct index *index;

    /* Findings set these for those that come after them. */
    bool explains_trigger;
    bool has_answer; /* Something more specific than the call tree needs part of the screen. */

    /* To refuse the report, set `result` to error_set(analysis->err, ...). */
    struct error *err;
    int result;
};

/* How a finding is computed. Its value starts as `size` bytes of zeros. The steps are called in
 * this order, and any may be NULL. */
struct finder {
    size_t size;

    /* Takes the range's events of one type as they stream past, for what the totals lack. */
    enum event_type event_type;
    void (*add)(void *value, const struct event *event);

    void (*plan)(void *value, struct analysis *analysis); /* There is no index yet. */
    void (*find)(void *value, struct analysis *analysis);
    void (*free)(void *value); /* This is called even if a failure cut the others short. */
};
