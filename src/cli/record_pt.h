/* record's options for Intel PT. */
#pragma once

#include "cli/command.h"
#include "recorder/options.h"

struct pt_settings {
    struct option_texts modes;
    const char *buffer_size, *timing, *psb_period;
    uint64_t limit_bytes;
    bool is_user_only;
};

/* The scope must have been chosen. What depends on the CPU is left for the source to check. */
int pt_from_settings(const struct pt_settings *settings, struct record_options *record,
                     struct error *err);
