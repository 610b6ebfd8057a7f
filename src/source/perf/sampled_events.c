#include "source/perf/sampled_events.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/units.h"

/* A record's size is 16 bits, and the kernel shortens the copy to make it fit. */
#define LARGEST_STACK_COPY 65528

struct perf_event_attr stack_sampling_attr(struct perf_event_attr attr,
                                           const struct perf_access *access,
                                           const struct source_config *config)
{
    attr.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_CPU;
    attr.exclude_callchain_kernel = !access->kernel;
    if (access->kernel || !config->stack_size)
        attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
    if (config->stack_size) {
        attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr.exclude_callchain_user = true;
        attr.sample_regs_user = ARCH_NATIVE->perf_regs;
        attr.sample_stack_user =
            (uint32_t)MIN((config->stack_size + 7) / 8 * 8, LARGEST_STACK_COPY);
    }
    return attr;
}

int sampled_events_plan(struct sampled_events *events, const struct perf_access *access,
                        const struct source_config *config, struct error *err)
{
    long highest_hz = file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", 100000);
    if (config->sample_hz > (uint64_t)highest_hz)
        return error_set(err,
                         "cannot sample at %" PRIu64
                         " Hz: kernel.perf_event_max_sample_rate is %ld; "
                         "lower -F, or raise that with sysctl",
                         config->sample_hz, highest_hz);
    struct perf_event_attr attr =
        stack_sampling_attr(perf_base_attr(access, config->clock), access, config);
    attr.type = access->cycles ? PERF_TYPE_HARDWARE : PERF_TYPE_SOFTWARE;
    attr.config =
        access->cycles ? (uint64_t)PERF_COUNT_HW_CPU_CYCLES : (uint64_t)PERF_COUNT_SW_CPU_CLOCK;
    attr.sample_type |= PERF_SAMPLE_PERIOD | (access->samples_cgroup ? PERF_SAMPLE_CGROUP : 0);
    attr.freq = true;
    attr.sample_freq = config->sample_hz;
    /* The kernel takes a while to find the cycle count that gives the rate, and until then samples
     * come fast; so one cannot be taken to stand for a whole period. */
    vec_push(events, (struct sampled_event){
                         .attr = attr,
                         .name = must_strdup(access->cycles ? "cycles" : "cpu-clock"),
                         .time = access->cycles ? SAMPLE_TIME_SINCE_LAST : SAMPLE_TIME_IS_WEIGHT,
                         .longest_gap_ns = 2 * SECOND / config->sample_hz});
    return 0;
}

int sampled_event_explain(const struct sampled_event *event, struct error *err)
{
    return error_set(err, "cannot sample on %s: %m", event->name);
}

void sampled_events_free(struct sampled_events *events)
{
    vec_each (event, events)
        free(event->name);
    vec_free(events);
}
