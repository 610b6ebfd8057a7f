#include "export/perfetto/samples.h"

#define IDLE_TRACK track_uuid(TRACK_KIND_GLOBAL, GLOBAL_IDLE)
#define GUEST_FRAME "[guest]"

static uint64_t frame_id(const struct catalog *catalog, uint32_t stack)
{
    const struct stack_node *node = &catalog->stacks.items[stack];
    return (uint64_t)node->line << 32 | node->function;
}

static void intern_frame(struct trace *trace, uint32_t stack)
{
    uint64_t id = frame_id(trace->catalog, stack);
    if (!trace_is_new(trace, INTERNED_FRAMES, id))
        return;
    const struct function *function = stack_function(trace->catalog, stack);
    uint64_t mapping = function->module + UINT64_C(1);
    if (trace_is_new(trace, INTERNED_MAPPINGS, mapping)) {
        /* Perfetto puts a slash in front of each part of a path. */
        const char *path = trace->catalog->modules.items[function->module].path;
        trace_intern(trace, INTERNED_MAPPING_PATHS, mapping, path + (path[0] == '/'));
        size_t entry = trace_begin_interned(trace, INTERNED_MAPPINGS, mapping);
        proto_uint(&trace->out, MAPPING_PATH, mapping);
        trace_end_interned(trace, entry);
    }
    char *label = stack_label(trace->catalog, stack);
    trace_intern(trace, INTERNED_FUNCTION_NAMES, id, label);
    free(label);
    size_t entry = trace_begin_interned(trace, INTERNED_FRAMES, id);
    proto_uint(&trace->out, FRAME_FUNCTION_NAME, id);
    proto_uint(&trace->out, FRAME_MAPPING, mapping);
    proto_uint(&trace->out, FRAME_REL_PC, id);
    trace_end_interned(trace, entry);
}

static void intern_stack(struct samples *samples, uint32_t stack)
{
    struct trace *trace = samples->trace;
    if (!trace_is_new(trace, INTERNED_CALLSTACKS, stack))
        return;
    catalog_path(trace->catalog, stack, &samples->path);
    vec_each (node, &samples->path)
        intern_frame(trace, *node);
    size_t entry = trace_begin_interned(trace, INTERNED_CALLSTACKS, stack);
    vec_each (node, &samples->path)
        proto_uint(&trace->out, CALLSTACK_FRAMES, frame_id(trace->catalog, *node));
    trace_end_interned(trace, entry);
}

void samples_add(struct samples *samples, const struct event *event)
{
    struct trace *trace = samples->trace;
    uint32_t stack = event->stack ? event->stack : STACK_CUT;
    intern_stack(samples, stack);
    uint64_t *weight = vec_at(&samples->weights, event->cpu);
    *weight += event->sample.weight;

    struct buffer *out = trace_begin_packet(trace, event->time_ns);
    size_t sample = proto_begin(out, PACKET_PERF_SAMPLE);
    proto_uint(out, SAMPLE_CPU, event->cpu);
    proto_uint(out, SAMPLE_PID, (uint32_t)event->pid);
    proto_uint(out, SAMPLE_TID, (uint32_t)event->tid);
    proto_uint(out, SAMPLE_CALLSTACK, stack);
    proto_uint(out, SAMPLE_CPU_MODE,
               event->sample.in_guest                           ? CPU_MODE_GUEST_KERNEL
               : stack_module(trace->catalog, stack)->is_kernel ? CPU_MODE_KERNEL
                                                                : CPU_MODE_USER);
    proto_uint(out, SAMPLE_TIMEBASE_COUNT, *weight);
    trace_end_message(trace, sample);
}

void samples_add_instant(struct samples *samples, const struct event *event)
{
    struct trace *trace = samples->trace;
    if (!event->thread)
        trace_named_track(trace, IDLE_TRACK, 0, "Idle CPUs");
    uint64_t track = event->thread ? track_uuid(TRACK_KIND_THREAD, event->thread) : IDLE_TRACK;
    size_t instant = trace_begin_event(trace, INSTANT, track, event->time_ns);
    proto_string(&trace->out, TRACK_EVENT_NAME, event->sample.name);
    trace_args(trace, event->sample.args);
    /* The prefix keeps these apart from a tracepoint's own fields. */
    if (event->sample.weight != 1)
        trace_number_arg(trace, "sample_weight", event->sample.weight);
    uint32_t user = catalog_user_stack(trace->catalog, event->stack);
    uint32_t stack = user > STACK_CUT ? user : event->stack;
    if (stack > STACK_CUT)
        trace_text_arg(trace, "sample_function", stack_function(trace->catalog, stack)->name);
    if (event->sample.in_guest)
        trace_text_arg(trace, "sample_mode", "guest");
    trace_end_message(trace, instant);
}

uint32_t samples_labelled_stack(struct catalog *catalog, const struct event *event)
{
    if (!event->sample.in_guest || strstr(stack_function(catalog, event->stack)->name, GUEST_FRAME))
        return event->stack;
    return catalog_stack(catalog, event->stack, catalog_function(catalog, 0, GUEST_FRAME, 0));
}

void samples_free(struct samples *samples)
{
    vec_free(&samples->weights);
    vec_free(&samples->path);
}
