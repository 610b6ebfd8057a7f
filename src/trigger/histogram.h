/* The distribution of a trigger's spans, in fixed memory. A percentile is right to within 2%. All
 * zeros is an empty one. */
#pragma once

#include "event/trigger.h"

/* Each doubling of the length is divided into this many buckets, up to 2^47 ns (39 hours). */
#define HISTOGRAM_STEP_BITS 5
#define HISTOGRAM_BUCKETS ((48 - HISTOGRAM_STEP_BITS) << HISTOGRAM_STEP_BITS)

struct histogram {
    uint64_t count, longest_ns;
    uint64_t untimed_count, untimed_below_ns;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t length_ns);

/* For a span that is only known to be shorter than `below_ns`. Such spans are taken to be like the
 * timed ones that are that short, if there are enough of those. */
void histogram_add_untimed(struct histogram *histogram, uint64_t below_ns);

/* A length that at least `percentile` percent of the spans are shorter than. */
uint64_t histogram_limit_ns(const struct histogram *histogram, double percentile);

struct usual histogram_usual(const struct histogram *histogram);
