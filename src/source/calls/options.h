/* What --calls and its kin ask for. All zeros is no tracing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct call_options {
    const char *const *chosen, *const *excluded; /* Patterns; each list ends with NULL. */
    uint64_t min_duration_ns;
};

static inline bool call_options_are_on(const struct call_options *options)
{
    return options->chosen && options->chosen[0];
}
