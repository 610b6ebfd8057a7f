#include "source/perf/events/event_names.h"

#include <inttypes.h>

/* Each list is in the order of the kernel's numbers. Bars part the spellings of one name. */
static const char *const hardware[] = {
    "cycles|cpu-cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches|branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend|idle-cycles-frontend",
    "stalled-cycles-backend|idle-cycles-backend",
    "ref-cycles",
    NULL,
};
static const char *const software[] = {
    "cpu-clock",
    "task-clock",
    "page-faults|faults",
    "context-switches|cs",
    "cpu-migrations|migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
    NULL,
};
static const char *const caches[] = {
    "L1-dcache|l1-d|l1d|L1-data",
    "L1-icache|l1-i|l1i|L1-instruction",
    "LLC|L2",
    "dTLB|d-tlb|Data-TLB",
    "iTLB|i-tlb|Instruction-TLB",
    "branch|bpu|btb|bpc",
    "node",
    NULL,
};
static const char *const operations[] = {
    "load|loads|read",
    "store|stores|write",
    "prefetch|prefetches|speculative-read|speculative-load",
    NULL,
};
static const char *const results[] = {"refs|Reference|ops|access", "misses|miss", NULL};
static const char *const cache_suffixes[] = {"-loads",        "-load-misses", "-stores",
                                             "-store-misses", "-prefetches",  "-prefetch-misses"};

/* Consumes a name of the list, if the text ends after it or, for a part, goes on with a dash. */
static int take_name(const char **text, const char *const *list, bool is_part)
{
    for (int i = 0; list[i]; i++) {
        for (const char *name = list[i]; *name; name += *name == '|') {
            size_t size = strcspn(name, "|");
            if (strncasecmp(*text, name, size) == 0 &&
                (!(*text)[size] || (is_part && (*text)[size] == '-' && (*text)[size + 1]))) {
                *text += size + ((*text)[size] == '-');
                return i;
            }
            name += size;
        }
    }
    return -1;
}

static bool choose(struct perf_event_attr *attr, uint32_t type, uint64_t config)
{
    attr->type = type;
    attr->config = config;
    return true;
}

bool event_name_find(const char *name, struct perf_event_attr *attr)
{
    int number;
    if ((number = take_name(&name, hardware, false)) >= 0)
        return choose(attr, PERF_TYPE_HARDWARE, (uint64_t)number);
    if ((number = take_name(&name, software, false)) >= 0)
        return choose(attr, PERF_TYPE_SOFTWARE, (uint64_t)number);
    if ((number = take_name(&name, caches, true)) >= 0) {
        int operation = take_name(&name, operations, true);
        int result = take_name(&name, results, false);
        return !*name && choose(attr, PERF_TYPE_HW_CACHE,
                                (uint64_t)(number | MAX(operation, 0) << 8 | MAX(result, 0) << 16));
    }
    if (*name != 'r')
        return false;
    const char *digits = name + (strncmp(name, "r0x", 3) == 0 ? 3 : 1);
    size_t size = strspn(digits, "0123456789abcdefABCDEF");
    return size && size <= 16 && !digits[size] &&
           choose(attr, PERF_TYPE_RAW, strtoull(digits, NULL, 16));
}

/* The first of its spellings. */
static char *usual_name(const char *spellings, const char *suffix)
{
    return must_format("%.*s%s", (int)strcspn(spellings, "|"), spellings, suffix);
}

void event_names_list(struct name_list *names)
{
    for (const char *const *name = hardware; *name; name++)
        vec_push(names, usual_name(*name, ""));
    for (const char *const *name = software; *name; name++)
        vec_push(names, usual_name(*name, ""));
    for (const char *const *name = caches; *name; name++)
        for (size_t i = 0; i < COUNT_OF(cache_suffixes); i++)
            vec_push(names, usual_name(*name, cache_suffixes[i]));
}

static char *plain_name(const struct perf_event_attr *attr)
{
    uint64_t config = attr->config;
    uint32_t generic = (uint32_t)config; /* On a hybrid CPU the upper half picks the PMU. */
    uint32_t cache = generic & 0xff, access = generic >> 8 & 0xff, result = generic >> 16;
    if (attr->type == PERF_TYPE_HARDWARE && generic < COUNT_OF(hardware) - 1)
        return usual_name(hardware[generic], "");
    if (attr->type == PERF_TYPE_SOFTWARE && config < COUNT_OF(software) - 1)
        return usual_name(software[config], "");
    if (attr->type == PERF_TYPE_HW_CACHE && cache < COUNT_OF(caches) - 1 &&
        access < COUNT_OF(operations) - 1 && result < 2)
        return usual_name(caches[cache], cache_suffixes[access * 2 + result]);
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
