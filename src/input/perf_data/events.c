#include "input/perf_data/events.h"

#include "base/units.h"
#include "input/perf_data/format.h"
#include "source/perf/events/event_names.h"

#define TRACING_MAGIC "\x17\x08\x44tracing"
#define MAX_EVENTS 65536

void file_events_free(struct file_events *events)
{
    vec_each (event, &events->list)
        free(event->name);
    vec_free(&events->list);
    map_each (entry, &events->tracepoints)
        tracepoint_free(entry->pointer);
    map_free(&events->tracepoints);
    map_free(&events->by_id);
    map_free(&events->cpu_by_id);
}

void file_events_add(struct file_events *events, struct cursor attr, struct cursor ids)
{
    if (attr.left < PERF_ATTR_SIZE_VER0 || events->list.count == MAX_EVENTS)
        return;
    struct sampled_event event = {.leader = events->list.count};
    memcpy(&event.attr, attr.at, MIN(attr.left, sizeof event.attr));
    vec_push(&events->list, event);
    while (ids.left >= 8)
        map_set_number(&events->by_id, cursor_u64(&ids), events->list.count);
    events->has_times |= (event.attr.sample_type & PERF_SAMPLE_TIME) != 0;
    events->has_switches |= event.attr.context_switch;
}

struct sampled_event *file_events_find(const struct file_events *events, uint64_t id)
{
    size_t number = map_number(&events->by_id, id);
    return number ? &events->list.items[number - 1] : NULL;
}

void file_event_rename(struct sampled_event *event, const char *name)
{
    if (!event || !*name)
        return;
    free(event->name);
    event->name = must_strdup(name);
}

static void read_system(struct file_events *events, const char *system, struct cursor *in)
{
    for (uint32_t count = cursor_u32(in); count && !in->failed; count--) {
        struct cursor text = cursor_take(in, cursor_u64(in));
        struct tracepoint *tracepoint =
            text.left ? tracepoint_parse(system, (const char *)text.at, text.left) : NULL;
        if (tracepoint && !map_pointer(&events->tracepoints, tracepoint_id(tracepoint)))
            map_set_pointer(&events->tracepoints, tracepoint_id(tracepoint), tracepoint);
        else if (tracepoint)
            tracepoint_free(tracepoint);
    }
}

bool file_events_read_formats(struct file_events *events, struct cursor in)
{
    struct cursor magic = cursor_take(&in, strlen(TRACING_MAGIC));
    if (magic.failed || memcmp(magic.at, TRACING_MAGIC, magic.left) != 0)
        return false;
    cursor_string(&in);           /* The version. */
    cursor_take(&in, 1 + 1 + 4);  /* The byte order, and the sizes of a long and of a page. */
    for (int i = 0; i < 2; i++) { /* header_page and header_event */
        cursor_string(&in);
        cursor_take(&in, cursor_u64(&in));
    }
    read_system(events, "ftrace", &in);
    for (uint32_t count = cursor_u32(&in); count && !in.failed; count--)
        read_system(events, cursor_string(&in), &in);
    return !in.failed;
}

static bool counts_cycles(const struct sampled_event *event)
{
    uint32_t config = (uint32_t)event->attr.config;
    if (event->attr.type == PERF_TYPE_HARDWARE)
        return config == PERF_COUNT_HW_CPU_CYCLES || config == PERF_COUNT_HW_REF_CPU_CYCLES;
    return strstr(event->name, "cycles/") || strstr(event->name, "/cycles");
}

/* A hybrid CPU has the same event once for each kind of core, and they share the time. */
static bool is_on_other_cores(const struct sampled_event *event, const struct sampled_event *first)
{
    const struct perf_event_attr *a = &event->attr, *b = &first->attr;
    return counts_cycles(event) && counts_cycles(first) &&
           (a->type != b->type || a->config >> 32 != b->config >> 32);
}

static void account_time(const struct file_events *events, struct sampled_event *event)
{
    if (attr_is_clock(&event->attr))
        event->time = SAMPLE_TIME_IS_WEIGHT;
    else if (counts_cycles(event) && (event->attr.freq || events->has_switches))
        event->time = SAMPLE_TIME_OF_CYCLES;
}

void file_events_complete(struct file_events *events)
{
    if (events->completed == events->list.count)
        return;
    events->completed = events->list.count;
    const struct sampled_event *timer = NULL;
    vec_each (event, &events->list) {
        if (event->attr.type == PERF_TYPE_TRACEPOINT)
            event->tracepoint = map_pointer(&events->tracepoints, event->attr.config);
        if (!event->name)
            event->name = event->tracepoint ? must_strdup(tracepoint_name(event->tracepoint))
                                            : event_name_from_attr(&event->attr);
        event->lbr_depth = events->lbr_depth;
        event->shown_regs =
            event->attr.sample_type & PERF_SAMPLE_REGS_INTR ? event->attr.sample_regs_intr : 0;
        if (!timer || is_on_other_cores(event, timer))
            account_time(events, event);
        if (!timer && event->time != SAMPLE_TIME_NONE)
            timer = event;
    }
}

static uint64_t size_of(uint64_t fields)
{
    return (uint64_t)__builtin_popcountll(fields) * 8;
}

/* perf sees to it that the id has the same place in the records of all its events. */
static uint64_t id_of(const struct perf_event_attr *attr, uint32_t type, struct cursor body)
{
    uint64_t fields = attr->sample_type;
    if (!(fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)) ||
        (type != PERF_RECORD_SAMPLE && !attr->sample_id_all))
        return 0;
    if (fields & PERF_SAMPLE_IDENTIFIER)
        fields = 0;
    uint64_t before =
        size_of(fields & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR));
    uint64_t after = size_of(fields & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
    cursor_take(&body, type == PERF_RECORD_SAMPLE ? before : body.left - after - 8);
    return cursor_u64(&body);
}

const struct sampled_event *file_events_of_record(const struct file_events *events,
                                                  struct cursor record)
{
    const struct sampled_event *first = events->list.items;
    if (events->list.count <= 1)
        return first;
    uint32_t type = cursor_u32(&record);
    cursor_take(&record, PERF_RECORD_HEADER_SIZE - sizeof type);
    uint64_t id = id_of(&first->attr, type, record);
    const struct sampled_event *event = file_events_find(events, id);
    /* The records that perf makes up have no id, and the layout of the first event. */
    return event || (id && type == PERF_RECORD_SAMPLE) ? event : first;
}
