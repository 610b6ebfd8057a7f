#include "source/perf/decode/cycle_time.h"

#include "base/units.h"

#define KEPT_READINGS 32

/* In nanoseconds. Outside these, the time between two samples was not spent on their cycles. */
#define FASTEST_CYCLE 0.125
#define SLOWEST_CYCLE 4.0
#define USUAL_CYCLE 0.33

struct speed {
    double readings[KEPT_READINGS]; /* Of a cycle's length: a ring of the latest. */
    size_t count;
    double cycle_ns;
};

static int by_value(const void *left, const void *right)
{
    return ORDER(*(const double *)left, *(const double *)right);
}

/* Time in which cycles were not counted, as in the kernel or asleep, only makes a reading longer.
 * So the lower quartile is taken. */
static void add_reading(struct speed *speed, double cycle_ns)
{
    speed->readings[speed->count++ % KEPT_READINGS] = cycle_ns;
    size_t count = MIN(speed->count, KEPT_READINGS);
    if (count == KEPT_READINGS && speed->count % (KEPT_READINGS / 4))
        return;
    double sorted[KEPT_READINGS];
    qsort(memcpy(sorted, speed->readings, sizeof sorted), count, sizeof *sorted, by_value);
    speed->cycle_ns = sorted[count / 4];
}

uint64_t sample_cpu_ns(struct cycle_speeds *speeds, struct task *task,
                       const struct perf_record *record, const struct sampled_event *sampled)
{
    const struct perf_event_attr *attr = &sampled->attr;
    if (sampled->time == SAMPLE_TIME_NONE)
        return 0;
    if (sampled->time == SAMPLE_TIME_IS_WEIGHT)
        return record->sample.period;
    if (attr->freq && !(attr->sample_type & (PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ)))
        return SECOND / MAX(attr->sample_freq, 1);

    uint64_t cpu_ns = task->cpu_ns + minus(record->time_ns, task->since_ns);
    double cycles = (double)MAX(record->sample.period, 1);
    double reading = (double)minus(cpu_ns, task->sampled_cpu_ns) / cycles;
    task->sampled_cpu_ns = cpu_ns;
    struct speed *speed = map_object(&speeds->by_event, (uintptr_t)sampled, sizeof *speed);
    if (reading >= FASTEST_CYCLE && reading <= SLOWEST_CYCLE)
        add_reading(speed, reading);
    double time_ns = MIN(cycles * (speed->count ? speed->cycle_ns : USUAL_CYCLE), 1e15);
    /* Finer would only make the file larger. Zero would say that it measures no time. */
    return MAX((uint64_t)(time_ns / MICROSECOND + 0.5) * MICROSECOND, 1);
}

void cycle_speeds_free(struct cycle_speeds *speeds)
{
    map_free_objects(&speeds->by_event);
}
