#include "input/perf_data/event_names.h"

#include <inttypes.h>

#include "base/alloc.h"

static const char *const hardware[] = {
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
};
static const char *const software[] = {
    "cpu-clock",        "task-clock",   "page-faults",  "context-switches",
    "cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
    "emulation-faults", "dummy",        "bpf-output",   "cgroup-switches",
};
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                     "iTLB",      "branch",    "node"};
static const char *const accesses[][2] = {
    {"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};

static char *plain_name(const struct perf_event_attr *attr)
{
    uint64_t config = attr->config;
    uint32_t generic = (uint32_t)config; /* On a hybrid CPU the upper half picks the PMU. */
    uint32_t cache = generic & 0xff, access = generic >> 8 & 0xff, result = generic >> 16;
    if (attr->type == PERF_TYPE_HARDWARE && generic < COUNT_OF(hardware))
        return must_strdup(hardware[generic]);
    if (attr->type == PERF_TYPE_SOFTWARE && config < COUNT_OF(software))
        return must_strdup(software[config]);
    if (attr->type == PERF_TYPE_HW_CACHE && cache < COUNT_OF(caches) &&
        access < COUNT_OF(accesses) && result < 2)
        return must_format("%s-%s", caches[cache], accesses[access][result]);
    if (attr->type == PERF_TYPE_TRACEPOINT)
        return must_format("tracepoint-%" PRIu64, config);
    if (attr->type == PERF_TYPE_BREAKPOINT)
        return must_format("mem:0x%" PRIx64, (uint64_t)attr->bp_addr);
    if (attr->type == PERF_TYPE_RAW)
        return must_format("r%" PRIx64, config);
    return must_format("pmu-%" PRIu32 "/config=0x%" PRIx64 "/", attr->type, config);
}

char *event_name_from_attr(const struct perf_event_attr *attr)
{
    char *plain = plain_name(attr);
    const char *side = attr->exclude_kernel ? ":u" : attr->exclude_user ? ":k" : "";
    char *name = must_format("%s%s", plain, side);
    free(plain);
    return name;
}
