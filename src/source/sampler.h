/* A sampler takes the target's stacks and thread states, and enters the changes to its threads and
 * mappings in the target's table. A recording of threads has exactly one. Each is a folder, and a
 * row in the table in sampler.c. */
#pragma once

#include "source/buffer_budget.h"
#include "source/source.h"

#define SAMPLE_BUFFER_WORDS ((struct buffer_words){"--buffer-size", "--total-size-limit"})

/* The options that all samplers share. One that cannot honour an option refuses it. */
struct sampler_options {
    /* As the user gave them; otherwise zero. */
    const char *sampler;
    uint64_t given_hz, sample_period;
    struct option_texts events;
    const char *regs, *branches;
    const char *stack_size_text, *buffer_size_text;
    bool per_core, per_thread;
    const char *reader_threads; /* "cpu", "package" or a number. */

    /* Worked out from those. */
    uint64_t sample_hz;
    uint64_t stack_size; /* With 0, no stack is copied, and the kernel follows frame pointers. */
    struct buffer_options buffers;
};

struct sampler_type {
    const char *name;
    const char *limits; /* What it lacks beside the first in the table; or NULL. */

    /* Whether the machine forbids it, so that the next is tried. May be NULL. */
    bool (*is_denied)(struct error *why);

    /* All three outlive the source. */
    struct source *(*open)(const struct sampler_options *options,
                           const struct source_config *config, const struct source_host *host,
                           struct error *err);
};
