/* Draws each thread's samples and waits as nested slices. They are an estimate, and are labelled
 * so: neighbouring samples in one function become one slice, however many calls there were. */
#pragma once

#include "export/perfetto/trace.h"

struct chart_row {
    uint32_t stack;        /* What is open. */
    uint64_t end_ns;       /* How far that is known to last. */
    uint64_t woke_ns;      /* When the last wait ended. */
    uint64_t preempted_ns; /* Since end_ns. */
};

struct flame_chart {
    struct trace *trace;
    uint64_t start_ns, period_ns;
    VEC(struct chart_row) rows; /* By thread. */
    struct stack_path path;
};

/* Takes samples and states, in order of their start. */
void flame_chart_add(struct flame_chart *chart, const struct event *event);

/* Closes every slice, and frees the chart. */
void flame_chart_finish(struct flame_chart *chart);
