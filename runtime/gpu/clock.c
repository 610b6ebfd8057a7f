/* Device ticks to CLOCK_MONOTONIC. */
#include <errno.h>
#include <pthread.h>
#include <rearview/gpu_trace.h>
#include <stdlib.h>
#include <time.h>

#define MAX_PAIRS 256
#define READS_PER_PAIR 5

/* A pair is off by some microseconds, so two that are closer than this say little of the rate. */
#define MIN_BASELINE_NS 10000000
/* Nor do older ones say much of the rate now. */
#define MAX_BASELINE_NS 1000000000
/* A counter that is further than this from its nominal rate has stopped or been reset. */
#define MAX_DRIFT 0.1

/* `ticks` is unwrapped, modulo 2^64: only differences between pairs have a meaning. */
struct pair {
    uint64_t ticks, time_ns;
};

struct rearview_gpu_clock {
    pthread_mutex_t lock;
    double ns_per_tick; /* As last measured. */
    double nominal_ns_per_tick;
    uint32_t bits;
    uint64_t count; /* Ever added. */
    struct pair pairs[MAX_PAIRS];
};

struct rearview_gpu_clock *rearview_gpu_clock_new(double ns_per_tick, uint32_t bits)
{
    if (!(ns_per_tick >= 1e-4 && ns_per_tick <= 1e9) || bits < 8 || bits > 64) {
        errno = EINVAL;
        return NULL;
    }
    struct rearview_gpu_clock *clock = calloc(1, sizeof(*clock));
    if (!clock)
        return NULL;
    pthread_mutex_init(&clock->lock, NULL);
    clock->ns_per_tick = clock->nominal_ns_per_tick = ns_per_tick;
    clock->bits = bits;
    return clock;
}

void rearview_gpu_clock_free(struct rearview_gpu_clock *clock)
{
    if (clock)
        pthread_mutex_destroy(&clock->lock);
    free(clock);
}

static uint64_t kept_count(const struct rearview_gpu_clock *clock)
{
    return clock->count < MAX_PAIRS ? clock->count : MAX_PAIRS;
}

/* Age 0 is the last. */
static struct pair *pair_aged(struct rearview_gpu_clock *clock, uint64_t age)
{
    return &clock->pairs[(clock->count - 1 - age) % MAX_PAIRS];
}

static int64_t difference(uint64_t later, uint64_t earlier)
{
    return (int64_t)(later - earlier);
}

static int64_t rounded(double number)
{
    const double limit = 0x1p62;
    if (number > limit || number < -limit)
        return (int64_t)(number < 0 ? -limit : limit);
    return (int64_t)(number < 0 ? number - 0.5 : number + 0.5);
}

/* The value with these low bits that the counter had nearest to `near_ns`. */
static uint64_t unwrap(struct rearview_gpu_clock *clock, uint64_t ticks, uint64_t near_ns)
{
    uint64_t age = 0;
    while (age + 1 < kept_count(clock) && pair_aged(clock, age)->time_ns > near_ns)
        age++;
    const struct pair *from = pair_aged(clock, age);
    uint64_t expected =
        from->ticks + rounded((double)difference(near_ns, from->time_ns) / clock->ns_per_tick);
    uint32_t unused_bits = 64 - clock->bits;
    return expected + ((int64_t)((ticks - expected) << unused_bits) >> unused_bits);
}

static double rate_between(const struct pair *earlier, const struct pair *later)
{
    return (double)(later->time_ns - earlier->time_ns) / (double)(later->ticks - earlier->ticks);
}

static bool is_plausible(const struct rearview_gpu_clock *clock, double ns_per_tick)
{
    double drift = ns_per_tick / clock->nominal_ns_per_tick - 1;
    return drift > -MAX_DRIFT && drift < MAX_DRIFT;
}

static void measure_rate(struct rearview_gpu_clock *clock)
{
    const struct pair *last = pair_aged(clock, 0), *from = last;
    for (uint64_t age = 1; age < kept_count(clock); age++) {
        const struct pair *older = pair_aged(clock, age);
        if (last->time_ns - from->time_ns >= MAX_BASELINE_NS ||
            (from->time_ns - older->time_ns >= MIN_BASELINE_NS &&
             !is_plausible(clock, rate_between(older, from))))
            break;
        from = older;
    }
    if (last->time_ns - from->time_ns >= MIN_BASELINE_NS &&
        is_plausible(clock, rate_between(from, last)))
        clock->ns_per_tick = rate_between(from, last);
}

static void add_pair(struct rearview_gpu_clock *clock, struct pair pair)
{
    if (clock->count) {
        const struct pair *last = pair_aged(clock, 0);
        if (pair.time_ns <= last->time_ns)
            return;
        pair.ticks = unwrap(clock, pair.ticks, pair.time_ns);
        int64_t advance = difference(pair.ticks, last->ticks);
        if (advance <= 0 && (advance == 0 || pair.time_ns - last->time_ns < MIN_BASELINE_NS))
            return;
        if (advance < 0)
            clock->count = 0; /* The device was reset. */
        else if (clock->count > 1 && last->time_ns - pair_aged(clock, 1)->time_ns < MIN_BASELINE_NS)
            clock->count--; /* Frequent pairs must not push out those that late work needs. */
    }
    clock->count++;
    *pair_aged(clock, 0) = pair;
    measure_rate(clock);
}

void rearview_gpu_clock_add(struct rearview_gpu_clock *clock, uint64_t ticks, uint64_t time_ns)
{
    pthread_mutex_lock(&clock->lock);
    add_pair(clock, (struct pair){ticks, time_ns});
    pthread_mutex_unlock(&clock->lock);
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void rearview_gpu_clock_correlate(struct rearview_gpu_clock *clock,
                                  uint64_t (*read_ticks)(void *driver), void *driver)
{
    struct pair best = {0};
    uint64_t best_width = UINT64_MAX;
    for (int i = 0; i < READS_PER_PAIR; i++) {
        uint64_t before = now_ns(), ticks = read_ticks(driver), width = now_ns() - before;
        if (width < best_width) {
            best = (struct pair){ticks, before + width / 2};
            best_width = width;
        }
    }
    rearview_gpu_clock_add(clock, best.ticks, best.time_ns);
}

static uint64_t convert(struct rearview_gpu_clock *clock, uint64_t ticks, uint64_t near_ns)
{
    ticks = unwrap(clock, ticks, near_ns ? near_ns : pair_aged(clock, 0)->time_ns);
    uint64_t age = 0;
    while (age + 1 < kept_count(clock) && difference(ticks, pair_aged(clock, age)->ticks) < 0)
        age++;
    const struct pair *from = pair_aged(clock, age);
    int64_t elapsed = difference(ticks, from->ticks);
    double rate =
        age && elapsed >= 0 ? rate_between(from, pair_aged(clock, age - 1)) : clock->ns_per_tick;
    int64_t elapsed_ns = rounded((double)elapsed * rate);
    if (elapsed_ns < 0 && (uint64_t)-elapsed_ns >= from->time_ns)
        return REARVIEW_GPU_LOST_TIMESTAMP;
    return from->time_ns + elapsed_ns;
}

uint64_t rearview_gpu_clock_to_ns(struct rearview_gpu_clock *clock, uint64_t ticks,
                                  uint64_t near_ns)
{
    pthread_mutex_lock(&clock->lock);
    uint64_t time_ns = clock->count ? convert(clock, ticks, near_ns) : REARVIEW_GPU_LOST_TIMESTAMP;
    pthread_mutex_unlock(&clock->lock);
    return time_ns;
}
