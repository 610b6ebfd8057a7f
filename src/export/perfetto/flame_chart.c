#include "export/perfetto/flame_chart.h"

#include "base/units.h"

#define SAMPLED_CATEGORY 1

/* A caller is taken to go on across this many sampling periods with no news. */
#define BRIDGED_PERIODS 3

static void close_down_to(struct flame_chart *chart, uint32_t thread, uint32_t stack)
{
    struct trace *trace = chart->trace;
    struct chart_row *row = &chart->rows.items[thread];
    for (; row->stack != stack; row->stack = trace->catalog->stacks.items[row->stack].parent)
        trace_end_message(trace,
                          trace_begin_event(trace, SLICE_END,
                                            track_uuid(TRACK_KIND_SAMPLED, thread), row->end_ns));
}

static void open_up_to(struct flame_chart *chart, uint32_t thread, uint32_t stack, uint64_t time_ns)
{
    struct trace *trace = chart->trace;
    const struct catalog *catalog = trace->catalog;
    struct chart_row *row = &chart->rows.items[thread];
    uint64_t track = track_uuid(TRACK_KIND_SAMPLED, thread);
    if (!row->stack) {
        trace_intern(trace, INTERNED_CATEGORIES, SAMPLED_CATEGORY, "sampled");
        char *name = must_format("%s %d (sampled)", catalog->threads.items[thread].name,
                                 catalog->threads.items[thread].tid);
        trace_named_track(trace, track, track_uuid(TRACK_KIND_THREAD, thread), name);
        free(name);
    }
    chart->path.count = 0;
    for (uint32_t node = stack; node != row->stack; node = catalog->stacks.items[node].parent)
        vec_push(&chart->path, catalog->stacks.items[node].function);
    for (size_t i = chart->path.count; i--;) {
        uint32_t function = chart->path.items[i];
        trace_intern(trace, INTERNED_EVENT_NAMES, function,
                     catalog->functions.items[function].name);
        size_t event = trace_begin_event(trace, SLICE_BEGIN, track, time_ns);
        proto_uint(&trace->out, TRACK_EVENT_CATEGORY_IIDS, SAMPLED_CATEGORY);
        proto_uint(&trace->out, TRACK_EVENT_NAME_IID, function);
        trace_end_message(trace, event);
    }
    row->stack = stack;
}

static void draw(struct flame_chart *chart, uint32_t thread, uint32_t stack, uint32_t shared,
                 struct range span)
{
    struct chart_row *row = &chart->rows.items[thread];
    const struct stack_node *nodes = chart->trace->catalog->stacks.items;
    while (nodes[stack].depth > DEEPEST_SLICE)
        stack = nodes[stack].parent;
    span.start_ns = MAX(span.start_ns, row->end_ns);
    bool is_bridged =
        span.start_ns - row->end_ns <= BRIDGED_PERIODS * chart->period_ns + row->preempted_ns;
    close_down_to(chart, thread,
                  is_bridged ? catalog_common_stack(chart->trace->catalog, row->stack, shared) : 0);
    open_up_to(chart, thread, stack, span.start_ns);
    row->end_ns = MAX(span.end_ns, span.start_ns);
    row->preempted_ns = 0;
}

void flame_chart_add(struct flame_chart *chart, const struct event *event)
{
    struct catalog *catalog = chart->trace->catalog;
    struct chart_row *row = vec_at(&chart->rows, event->thread);
    uint64_t end_ns = event->time_ns + event->dur_ns;
    uint32_t stack = catalog->stacks.items[event->stack].plain;
    if (event->type == EVENT_SAMPLE) {
        /* A sample stands for the running time that led up to it. */
        uint64_t start_ns =
            MAX(minus(event->time_ns, event->sample.cpu_ns), MAX(row->woke_ns, chart->start_ns));
        draw(chart, event->thread, stack, stack, (struct range){start_ns, event->time_ns});
    } else if (event->state.state == THREAD_PREEMPTED) {
        row->preempted_ns += event->dur_ns;
        row->woke_ns = end_ns;
    } else if (event->state.state == THREAD_BLOCKED) {
        if (stack)
            draw(chart, event->thread, catalog_blocked_stack(catalog, stack), stack,
                 (struct range){event->time_ns, end_ns});
        row->woke_ns = end_ns;
    }
}

void flame_chart_finish(struct flame_chart *chart)
{
    for (uint32_t thread = 0; thread < chart->rows.count; thread++)
        close_down_to(chart, thread, 0);
    vec_free(&chart->rows);
    vec_free(&chart->path);
}
