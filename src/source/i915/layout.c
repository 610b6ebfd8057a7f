#include "source/i915/layout.h"

#include <endian.h>

#include "base/alloc.h"

#define HIGH_BYTES_WORD 40
#define WIDE_MASK ((UINT64_C(1) << 40) - 1)

static const struct oa_layout layouts[] = {
    {OA_FORMAT_HASWELL, 256, 45, .time_word = 1, .runs = {{OA_A, 61, 3, 0}}},
    {OA_FORMAT_GEN8, 256, 36, .time_word = 1, .context_word = 2, .clock_word = 3,
     .runs = {{OA_A, 32, 4, 1}, {OA_A + 32, 4, 36, 0}, {OA_B, 16, 48, 0}}},
    {OA_FORMAT_DG2, 256, 38, .time_word = 1, .context_word = 2, .clock_word = 3, .tick_shift = 1,
     .runs = {{OA_A, 4, 4, 0},
              {OA_A + 4, 20, 8, 1},
              {OA_A + 24, 4, 28, 0},
              {OA_A + 28, 4, 32, 1},
              {OA_A + 32, 5, 36, 0},
              {OA_A + 37, 1, 46, 0},
              {OA_B, 16, 48, 0}}},
    {OA_FORMAT_MEDIA, 128, 8, .time_word = 2, .context_word = 4, .clock_word = 6, .tick_shift = 1,
     .runs = {{OA_A, 8, 8, 0}, {OA_B, 16, 16, 0}}},
};

const struct oa_layout *oa_layout_find(uint32_t format)
{
    for (const struct oa_layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++)
        if (layout->format == format)
            return layout;
    return NULL;
}

static inline uint32_t narrow_delta(const struct oa_report *from, const struct oa_report *to,
                                    unsigned word)
{
    return le32toh(to->words[word]) - le32toh(from->words[word]);
}

static inline uint64_t wide_value(const struct oa_report *report, unsigned word, unsigned index)
{
    const uint8_t *high = (const uint8_t *)(report->words + HIGH_BYTES_WORD);
    return (uint64_t)high[index] << 32 | le32toh(report->words[word]);
}

void oa_layout_accumulate(const struct oa_layout *layout, const struct oa_report *from,
                          const struct oa_report *to, struct oa_deltas *sum)
{
    if (layout->clock_word)
        sum->slots[OA_CLOCK] += narrow_delta(from, to, layout->clock_word);
    for (const struct oa_run *run = layout->runs; run->count; run++) {
        uint64_t *slots = sum->slots + run->slot;
        unsigned count = run->count, word = run->word, index = run->slot - OA_A;
        if (run->is_wide)
            for (unsigned i = 0; i < count; i++)
                slots[i] +=
                    (wide_value(to, word + i, index + i) - wide_value(from, word + i, index + i)) &
                    WIDE_MASK;
        else
            for (unsigned i = 0; i < count; i++)
                slots[i] += narrow_delta(from, to, word + i);
    }
}
