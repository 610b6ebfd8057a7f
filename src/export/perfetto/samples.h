/* Writes samples with their stacks, from which the UI makes its flame graph. */
#pragma once

#include "export/perfetto/trace.h"

struct samples {
    struct trace *trace;
    VEC(uint64_t) weights; /* So far, by CPU. */
    struct stack_path path;
};

void samples_add(struct samples *samples, const struct event *event);
void samples_free(struct samples *samples);
