/* The layout of a kernel tracepoint's raw data, and its fields as arguments. Both the format and
 * the data may come from a file, and are not trusted. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "event/event.h"

struct tracepoint;

/* From the text of events/SYSTEM/NAME/format, which need not end with a NUL. NULL if it is
 * malformed. For one thread at a time. */
struct tracepoint *tracepoint_parse(const char *system, const char *format, size_t size);
void tracepoint_free(struct tracepoint *tracepoint);

/* What perf_event_attr.config holds for it. */
uint64_t tracepoint_id(const struct tracepoint *tracepoint);

/* Such as "sched:sched_switch". */
const char *tracepoint_name(const struct tracepoint *tracepoint);

/* A numeric field, which may be a common one. False if the format or the data lacks it. */
bool tracepoint_number(const struct tracepoint *tracepoint, const char *field, struct cursor raw,
                       uint64_t *value);

NAMED_VEC(arg_list, struct arg);

/* Appends the fields that are not common to all tracepoints, up to MAX_ARGS in the list. An array
 * of numbers becomes text such as "[1, 2]". kvm:kvm_exit also gets the exit's name as `reason`.
 * The texts replace what `texts` held. */
void tracepoint_decode(const struct tracepoint *tracepoint, struct cursor raw,
                       struct arg_list *args, struct buffer *texts);
