#include "trigger/histogram.h"

#define STEPS (1u << HISTOGRAM_STEP_BITS)

/* Fewer timed spans than this cannot stand for the untimed ones. */
#define FEWEST_EXAMPLES 20

static unsigned bucket_of(uint64_t length_ns)
{
    if (length_ns < STEPS)
        return (unsigned)length_ns;
    unsigned shift = 63 - (unsigned)__builtin_clzll(length_ns) - HISTOGRAM_STEP_BITS;
    return MIN(shift * STEPS + (unsigned)(length_ns >> shift), HISTOGRAM_BUCKETS - 1);
}

static uint64_t bucket_start_ns(unsigned bucket)
{
    uint64_t scale = UINT64_C(1) << (bucket / STEPS % 64);
    return bucket < STEPS ? bucket : (STEPS + bucket % STEPS) * (scale / 2);
}

static uint64_t bucket_middle_ns(unsigned bucket)
{
    return (bucket_start_ns(bucket) + bucket_start_ns(bucket + 1)) / 2;
}

void histogram_add(struct histogram *histogram, uint64_t length_ns)
{
    histogram->count++;
    histogram->buckets[bucket_of(length_ns)]++;
    histogram->longest_ns = MAX(histogram->longest_ns, length_ns);
}

void histogram_add_untimed(struct histogram *histogram, uint64_t below_ns)
{
    histogram->count++;
    histogram->untimed_count++;
    histogram->untimed_below_ns = MAX(histogram->untimed_below_ns, below_ns);
}

/* Gives, for each bucket, how many spans are in it or below it, untimed ones included. Returns the
 * resolution, as struct usual has it. */
static uint64_t accumulate(const struct histogram *histogram, uint64_t sums[HISTOGRAM_BUCKETS])
{
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        sums[i] = (i ? sums[i - 1] : 0) + histogram->buckets[i];
    unsigned edge = bucket_of(histogram->untimed_below_ns);
    uint64_t examples = edge ? sums[edge - 1] : 0, untimed = histogram->untimed_count;
    bool is_spread = examples >= FEWEST_EXAMPLES || examples >= untimed;
    for (unsigned i = 0; untimed && i < HISTOGRAM_BUCKETS; i++) {
        if (i >= edge)
            sums[i] += untimed;
        else
            sums[i] =
                is_spread ? sums[i] + (uint64_t)((__uint128_t)sums[i] * untimed / examples) : 0;
    }
    return is_spread ? 0 : histogram->untimed_below_ns;
}

static unsigned bucket_at(const uint64_t sums[HISTOGRAM_BUCKETS], double percentile)
{
    double rank = (double)sums[HISTOGRAM_BUCKETS - 1] * percentile / 100;
    unsigned bucket = 0;
    while (bucket < HISTOGRAM_BUCKETS - 1 && (double)sums[bucket] < rank)
        bucket++;
    return bucket;
}

uint64_t histogram_limit_ns(const struct histogram *histogram, double percentile)
{
    uint64_t sums[HISTOGRAM_BUCKETS];
    accumulate(histogram, sums);
    return bucket_start_ns(bucket_at(sums, percentile) + 1);
}

static uint64_t length_of(const struct usual *usual, unsigned bucket)
{
    if (usual->resolution_ns && bucket == bucket_of(usual->resolution_ns))
        return usual->resolution_ns;
    return MIN(bucket_middle_ns(bucket), usual->longest_ns);
}

struct usual histogram_usual(const struct histogram *histogram)
{
    uint64_t sums[HISTOGRAM_BUCKETS];
    struct usual usual = {.count = histogram->count, .resolution_ns = accumulate(histogram, sums)};
    usual.longest_ns = MAX(histogram->longest_ns, usual.resolution_ns);
    usual.p50_ns = length_of(&usual, bucket_at(sums, 50));
    usual.p99_ns = length_of(&usual, bucket_at(sums, 99));
    for (unsigned i = 0, coarse = 0; i < HISTOGRAM_BUCKETS; i++) {
        while (coarse < USUAL_BUCKETS - 1 &&
               bucket_middle_ns(i) >= usual_bucket_start_ns(coarse + 1))
            coarse++;
        usual.buckets[coarse] += sums[i] - (i ? sums[i - 1] : 0);
    }
    return usual;
}
