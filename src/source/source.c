#include "source/source.h"

#include "source/calls/call_rings.h"
#include "source/inprocess/tracepoints.h"

extern const struct source_type points_source_type, stalls_source_type, vulkan_source_type,
    calls_source_type, inprocess_source_type, sampling_source_type, pt_source_type,
    i915_source_type;

const struct source_type *const source_types[] = {
    &points_source_type,    &stalls_source_type,   &vulkan_source_type, &calls_source_type,
    &inprocess_source_type, &sampling_source_type, &pt_source_type,     &i915_source_type,
};
const size_t source_type_count = COUNT_OF(source_types);

const struct ring_reader *const ring_reader_types[MAX_RING_READERS] = {
    &tracepoint_reader,
    &call_ring_reader,
};

const void *source_options(const struct source_config *config, const struct source_type *type)
{
    vec_each (source, &config->sources)
        if (source->type == type)
            return source->options;
    return NULL;
}
