/* The i915 perf stream, from which both `record --i915` and `i915 record` read OA reports. It also
 * reads the GPU's clock together with ours: such a pair is called a correlation. */
#pragma once

#include <time.h>

#include "base/units.h"
#include "source/i915/gpu.h"
#include "source/i915/metrics.h"

#define OA_DEFAULT_PERIOD_NS MILLISECOND
#define OA_DEFAULT_POLL_NS (5 * MILLISECOND)

/* What one oa_stream_read() may append. */
#define OA_READ_SIZE (256 * KIB)

/* In one drain: twice the kernel's buffer, so that it ends even if the GPU outruns it. */
#define OA_MAX_READS (32 * MIB / OA_READ_SIZE)

struct oa_stream {
    struct gpu *gpu;
    int fd;
    uint64_t period_ns, poll_ns; /* The first is the hardware's, and not the one asked for. */
    clockid_t clock;
    uint64_t added_id;        /* Of the configuration, if it was we who gave it to the kernel. */
    uint64_t reports, losses; /* So far. */
    uint64_t correlated_ns, correlated_ticks;
};

/* Takes the period that is nearest to the one given, and names the set in the GPU's description.
 * The kernel looks for new reports every `poll_ns`. The GPU must outlive the stream. `out` gets a
 * correlation that is older than any report. */
int oa_stream_open(struct oa_stream *stream, struct gpu *gpu, const struct oa_set *set,
                   uint64_t period_ns, uint64_t poll_ns, clockid_t clock, struct buffer *out,
                   struct error *err);

/* Call it even after oa_stream_open() has failed. */
void oa_stream_close(struct oa_stream *stream);

/* Appends whole records, without waiting. Returns 1 if there may be more, 0 or -1. */
int oa_stream_read(struct oa_stream *stream, struct buffer *out, struct error *err);

/* Waits, for no longer than `limit_ns`, until the kernel has looked for reports again. */
void oa_stream_await(const struct oa_stream *stream, uint64_t limit_ns);

/* Appends a record of the two clocks as they stand. */
int oa_stream_correlate(struct oa_stream *stream, struct buffer *out, struct error *err);

/* Such as "RenderBasic on kabylake (0x5916) every 683 us". The caller frees it. */
char *oa_stream_describe(const struct oa_stream *stream);
