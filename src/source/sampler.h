/* A sampler takes the target's stacks and thread states, and enters the changes to its threads and
 * mappings in the target's table. A recording of threads has exactly one. Each is a folder, and a
 * row in the table in sampler.c. */
#pragma once

#include "source/buffer_budget.h"
#include "source/source.h"

#define SAMPLE_BUFFER_WORDS ((struct buffer_words){"--buffer-size", "--total-size-limit"})

struct sampler_type;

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
    const struct sampler_type *chosen;
    struct error denial;  /* Why the machine forbids a better sampler; or empty. */
    const char *obstacle; /* Why the target rules out a better one; or NULL. */
};

struct sampler_type {
    const char *name;
    const char *limits; /* What it lacks beside the first in the table; or NULL. */

    bool is_only_by_name; /* It can disturb the target. */

    /* Whether the machine forbids it; and why it does not suit the target, as a clause, or NULL.
     * Either makes the next in the table the default. Both functions may be NULL. */
    bool (*is_denied)(struct error *why);
    const char *(*obstacle)(const struct source_config *config);

    /* Adds to the environment of a command that is about to be launched. May be NULL. */
    void (*prepare)(const struct sampler_options *options, const struct source_config *config,
                    struct launch_environment *environment);

    /* All three outlive the source. */
    struct source *(*open)(const struct sampler_options *options,
                           const struct source_config *config, const struct source_host *host,
                           struct error *err);
};
