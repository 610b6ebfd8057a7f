/* Writes samples: with their stacks, from which the UI makes its flame graph, or as instants. */
#pragma once

#include "export/perfetto/trace.h"

struct samples {
    struct trace *trace;
    VEC(uint64_t) weights; /* So far, by CPU. */
    struct stack_path path;
};

void samples_add(struct samples *samples, const struct event *event);

/* On the sample's thread, with its fields as arguments. */
void samples_add_instant(struct samples *samples, const struct event *event);

/* The sample's stack, with a leaf that says so if it was taken in a guest. */
uint32_t samples_labelled_stack(struct catalog *catalog, const struct event *event);

void samples_free(struct samples *samples);
