/* The named values that a tracepoint's `describe` callback reports for a payload. All zeros is an
 * empty list. */
#pragma once

#include "gpu/batch.h"
#include "gpu/text.h"

enum gpu_field_kind { GPU_FIELD_TEXT, GPU_FIELD_UNSIGNED, GPU_FIELD_SIGNED, GPU_FIELD_DOUBLE };

/* Strings are offsets into `strings`, which moves as it grows. Offset 0 is no string. */
struct gpu_field {
    size_t name;
    enum gpu_field_kind kind;
    union {
        size_t text;
        uint64_t value;
        double number;
    };
};

struct rearview_gpu_fields {
    bool keeps_numbers; /* Otherwise every field is text, as its format spells it. */
    struct gpu_field *items;
    size_t count, capacity;
    size_t print, slice_name;
    struct gpu_text strings;
};

void gpu_fields_clear(struct rearview_gpu_fields *fields);
void gpu_fields_free(struct rearview_gpu_fields *fields);

/* Adds the event's fields to those that are there. */
static inline void gpu_fields_describe(struct rearview_gpu_fields *fields,
                                       const struct gpu_timed *event)
{
    if (event->tracepoint->describe)
        event->tracepoint->describe(fields, event->payload);
}

static inline const char *gpu_fields_string(const struct rearview_gpu_fields *fields, size_t offset)
{
    return offset && offset <= fields->strings.size ? fields->strings.bytes + offset : "";
}
