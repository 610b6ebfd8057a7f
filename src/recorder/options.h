/* What the user asks of a recording. */
#pragma once

#include "base/output.h"
#include "source/source.h"

struct record_options {
    char *const *command; /* To launch; or else */
    const char *process;  /* an id or a name to attach to. */
    struct source_config source;

    const char *output;
    uint64_t last_ns, memory_bytes, duration_ns;
    bool stream;

    /* Writes an .rv file in the output's format; NULL if that is .rv. */
    int (*convert)(int rv_fd, const struct output *output, struct error *err);

    /* Tells the user what a recording that has been saved holds. */
    void (*describe)(int rv_fd, const char *path);
};
