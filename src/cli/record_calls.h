/* The options of `record` that trace calls. */
#pragma once

#include "cli/command.h"
#include "recorder/options.h"

struct call_settings {
    struct option_texts chosen, excluded;
    uint64_t min_duration_ns;
};

/* Needs the command and the scope. The settings must outlive the options. */
int calls_from_settings(const struct call_settings *settings, struct record_options *record,
                        struct error *err);
