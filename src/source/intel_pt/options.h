/* The options of --intel-pt. A build without Intel PT has them too, to refuse them. */
#pragma once

#include "source/buffer_budget.h"
#include "source/source.h"

#define PT_BUFFER_WORDS ((struct buffer_words){"--pt-buffer-size", "--pt-size-limit"})
#define PT_SMALLEST_BUFFER 4096

/* Each has the packets of those before it too. */
enum pt_timing {
    PT_TIMING_FINEST, /* Of those that the CPU has. */
    PT_TIMING_OFF,
    PT_TIMING_TSC, /* At sync points, and when a thread gets a CPU. */
    PT_TIMING_MTC, /* Several times a microsecond. */
    PT_TIMING_CYC, /* At nearly every branch. */
    PT_TIMING_END
};

static inline const char *pt_timing_name(enum pt_timing timing)
{
    static const char *const names[] = {"finest", "off", "tsc", "mtc", "cyc"};
    return names[timing];
}

/* Which packets the CPU writes. */
struct pt_packet_choice {
    enum pt_timing timing;
    bool has_psb_period;
    uint64_t psb_period; /* A sync point comes about every 2^(11 + this) bytes. */
};

struct pt_options {
    /* As the user gave them; otherwise zero. */
    struct option_texts modes;
    const char *buffer_size, *timing, *psb_period;
    bool is_user_only;

    /* Worked out from those, except for the limit of the buffers. */
    struct buffer_options buffers;
    struct pt_packet_choice packets;
};

extern const struct source_type pt_source_type;
extern const struct option_spec pt_option_table[];

bool pt_options_are_on(const void *options);
int pt_options_configure(void *context, const struct source_config *config, struct error *err);

/* The part of `pt_source_type` that every build has. */
#define PT_OPTION_FIELDS                                                   \
    .options = pt_option_table, .options_size = sizeof(struct pt_options), \
    .is_wanted = pt_options_are_on, .configure = pt_options_configure, .keeps_only_moments = true
