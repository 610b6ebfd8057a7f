#include "source/i915/context.h"

#define GEN8_VALID (1u << 25)
#define GEN9_VALID (1u << 16)
#define REASON_SWITCH (1u << 22)
#define REASON_MMIO_TRIGGER (1u << 25)

enum { FLAG_IDLE = 1, FLAG_HAS_VALID_BIT = 2 };

/* The kernel's gen8_append_oa_reports() has the rules. On DG2 and Meteor Lake only a switch to a
 * context has the valid bit, and a switch without it means that the GPU went idle. The kernel
 * leaves their ids alone, as it once left Tiger Lake's. IGT takes the bit to be undefined on all
 * of them, so it is believed only once it has been seen. */
uint32_t oa_context_follow(struct oa_context *context, const struct oa_device *device,
                           const struct oa_report *report)
{
    if (!device->layout->context_word)
        return OA_NO_CONTEXT;
    unsigned generation = device->chip ? device->chip->generation : 12;
    uint32_t flags = le32toh(report->words[0]);
    uint32_t id = le32toh(report->words[device->layout->context_word]);
    bool is_valid = flags & (generation == 8 ? GEN8_VALID : GEN9_VALID);
    if (generation < 12)
        return is_valid ? id : OA_NO_CONTEXT;

    context->has_valid_bit |= is_valid;
    if (flags & REASON_SWITCH)
        context->is_idle = context->has_valid_bit && !is_valid;
    else if (flags & REASON_MMIO_TRIGGER && device->layout->tick_shift)
        id = context->id; /* The field holds a marker of whoever asked for the report. */
    else if (is_valid || id != context->id)
        context->is_idle = false; /* The switch was lost. */
    context->id = id;
    return context->is_idle ? OA_NO_CONTEXT : id;
}

void oa_context_put(const struct oa_context *context, struct buffer *out)
{
    uint32_t flags =
        (context->is_idle ? FLAG_IDLE : 0) | (context->has_valid_bit ? FLAG_HAS_VALID_BIT : 0);
    const uint32_t words[] = {htole32(context->id), htole32(flags)};
    oa_record_put(out, OA_RECORD_CONTEXT, words, sizeof words);
}

struct oa_context oa_context_read(struct cursor payload)
{
    uint32_t id = cursor_u32(&payload), flags = cursor_u32(&payload);
    return (struct oa_context){id, flags & FLAG_IDLE, flags & FLAG_HAS_VALID_BIT};
}
