/* The options of --calls. */
#pragma once

#include <stdatomic.h>

#include "source/source.h"

struct call_options {
    struct option_texts chosen, excluded; /* Patterns. */
    uint64_t min_duration_ns;

    /* The count of ring_budget.h, which lasts as long as the recorder. */
    _Atomic uint64_t *ring_bytes;
    int ring_bytes_fd;
};

extern const struct source_type calls_source_type;

/* NULL if the recording traces no calls. */
static inline const struct call_options *call_options_of(const struct source_config *config)
{
    return source_options(config, &calls_source_type);
}
