/* Where the counters lie in each format of OA report. They only ever count up, and wrap, so only
 * the difference between two reports has a meaning. */
#pragma once

#include <stdint.h>

/* The kernel's numbers. */
enum oa_format {
    OA_FORMAT_HASWELL = 5, /* A45_B8_C8 */
    OA_FORMAT_GEN8 = 10,   /* A32u40_A4u32_B8_C8 */
    OA_FORMAT_DG2 = 12,    /* A24u40_A14u32_B8_C8 */
    OA_FORMAT_MEDIA = 14,  /* MPEC8u32_B8_C8 */
};

#define OA_REPORT_WORDS 64

struct oa_report {
    uint32_t words[OA_REPORT_WORDS];
};

/* The places of the differences. Those that a layout lacks are zero. */
enum { OA_TIME, OA_CLOCK, OA_A, OA_B = OA_A + 45, OA_C = OA_B + 8, OA_ZERO = OA_C + 8, OA_SLOTS };

struct oa_deltas {
    uint64_t slots[OA_SLOTS];
};

struct oa_layout {
    enum oa_format format;
    unsigned size_bytes, a_count;
    unsigned time_word, context_word, clock_word; /* The last two are 0 if there is none. */

    /* A report's ticks are those of the timestamp register, shifted left by this. */
    unsigned tick_shift;

    /* Counters that lie side by side. Wide ones have a fifth byte, from word 40 on. */
    struct oa_run {
        uint8_t slot, count, word, is_wide;
    } runs[9];
};

/* NULL for another format. */
const struct oa_layout *oa_layout_find(uint32_t format);

/* Adds the differences to `sum`, all but that of the time. */
void oa_layout_accumulate(const struct oa_layout *layout, const struct oa_report *from,
                          const struct oa_report *to, struct oa_deltas *sum);
