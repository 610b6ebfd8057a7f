/* Keeps the samples of the one event that a user picked. All zeros has seen nothing. */
#pragma once

#include "input/input.h"

struct event_filter {
    struct intern seen;
    bool has_matched;
};

/* True of all but the samples of other events than input->only_event. */
bool event_filter_keeps(struct event_filter *filter, const struct input *input,
                        const struct event *event);

/* Fails, and lists the events that there are, if the input had no such event. */
int event_filter_check(const struct event_filter *filter, const struct input *input,
                       struct error *err);
void event_filter_free(struct event_filter *filter);
