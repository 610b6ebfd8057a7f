/* Works out which hardware context the GPU runs from each OA report until the next. */
#pragma once

#include "source/i915/device.h"

#define OA_NO_CONTEXT UINT32_MAX

/* From Gen12 on, that depends on earlier reports too. All zeros is the state before the first. */
struct oa_context {
    uint32_t id;        /* As the latest report had it. */
    bool is_idle;       /* The GPU has gone idle, so `id` is stale. */
    bool has_valid_bit; /* Some report has had it set. */
};

/* Takes the reports in order; the same one twice does no harm. Gives the id, or OA_NO_CONTEXT. */
uint32_t oa_context_follow(struct oa_context *context, const struct oa_device *device,
                           const struct oa_report *report);

/* An OA_RECORD_CONTEXT carries the state from one block to the next. */
void oa_context_put(const struct oa_context *context, struct buffer *out);
struct oa_context oa_context_read(struct cursor payload);
