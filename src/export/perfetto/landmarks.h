/* Writes what a user looks for first: markers with the spans between them, triggers, and loss. */
#pragma once

#include "export/perfetto/trace.h"

struct landmarks {
    struct trace *trace;
    struct event last_mark; /* Of type 0 before the first. */
};

void landmarks_add(struct landmarks *landmarks, const struct event *event);
