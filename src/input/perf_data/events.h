/* The events that a file was recorded with, and which of them a record belongs to. */
#pragma once

#include "base/map.h"
#include "source/perf/events/sampled_events.h"
#include "source/perf/events/tracepoint.h"

/* All zeros is an empty list. */
struct file_events {
    VEC(struct sampled_event) list; /* Names are NULL until the file gives them. */
    struct map by_id, cpu_by_id;    /* Each holds its number plus one. */
    struct map tracepoints;         /* By their id. */
    uint32_t lbr_depth;
    bool has_times, has_switches; /* Whether any event asks for them. */
    size_t completed;
};

void file_events_free(struct file_events *events);

/* `attr` is a perf_event_attr of any age; `ids` are those of its descriptors. */
void file_events_add(struct file_events *events, struct cursor attr, struct cursor ids);

/* NULL if no event has that id. */
struct sampled_event *file_events_find(const struct file_events *events, uint64_t id);

void file_event_rename(struct sampled_event *event, const char *name);

/* Reads the formats of tracepoints from perf's "tracing data". False if that is malformed. */
bool file_events_read_formats(struct file_events *events, struct cursor in);

/* Completes the events that were added since the last call: gives each a name and its format, and
 * chooses the one that accounts for CPU time. */
void file_events_complete(struct file_events *events);

/* The event whose layout a kernel's record has, given the whole record. NULL if there is none. */
const struct sampled_event *file_events_of_record(const struct file_events *events,
                                                  struct cursor record);

/* perf adds such an event only to be told of mappings and threads. */
static inline bool event_is_dummy(const struct sampled_event *event)
{
    return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY;
}
