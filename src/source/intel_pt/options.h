/* What a user asks of Intel PT. All zeros is none of it. */
#pragma once

#include "source/buffer_budget.h"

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
    bool is_wanted;
    bool is_user_only;
    bool outlasts_triggers; /* The user wants what comes after one. */
    struct buffer_options buffers;
    struct pt_packet_choice packets;
};
