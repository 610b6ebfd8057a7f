#include "source/source.h"

#include "base/units.h"
#include "source/calls/call_rings.h"
#include "source/calls/calls_source.h"
#include "source/i915/i915_source.h"
#include "source/inprocess/inprocess_source.h"
#include "source/inprocess/tracepoints.h"
#include "source/intel_pt/pt_source.h"
#include "source/perf/access.h"
#include "source/perf/perf_source.h"
#include "source/ptrace/ptrace_source.h"
#include "source/vulkan/vulkan_source.h"
#include "target/permissions.h"

/* A trigger that is shorter than this keeps the usual rate, at which it can still be timed. */
#define SHORT_TRIGGER_NS (10 * MILLISECOND)

#define PTRACE_LIMITS                                                                     \
    "it sees no kernel frames, misses short threads, times states and calls only to the " \
    "nearest sample, and its stops can cut a large read or write short"

const struct source_type *const more_sources[] = {
#ifdef HAVE_INTEL_PT
    &pt_source_type, /* First, to be the first that a trigger freezes. */
#endif
    &calls_source_type, &inprocess_source_type, &vulkan_source_type, &i915_source_type, NULL,
};

const struct ring_reader *const ring_reader_types[MAX_RING_READERS] = {
    &tracepoint_reader,
    &call_ring_reader,
};

static struct source *open_ptrace(struct source_config *config, const struct source_host *host,
                                  struct error *err)
{
    bool keeps_rate = config->hz_is_given;
    for (size_t i = 0; i < config->triggers.count; i++)
        keeps_rate |= config->triggers.items[i].threshold_ns < SHORT_TRIGGER_NS;
    if (!keeps_rate)
        config->sample_hz = PTRACE_DEFAULT_HZ;
    return ptrace_source_type.open(config, host, err);
}

static struct source *fall_back(struct source_config *config, const struct source_host *host,
                                int denial, struct error *err)
{
    struct diagnosis_text why = diagnosis_text(diagnose_perf(denial, PERF_USE_OWN));
    struct source *source = open_ptrace(config, host, err);
    if (source)
        source_note(host,
                    "sampling with ptrace: " PTRACE_LIMITS
                    ". There is no permission for perf_event_open: %s",
                    why.text);
    else
        error_fill(err, false, "%s; and there is no permission for perf_event_open: %s", err->text,
                   why.text);
    return source;
}

struct source *source_open_sampler(struct source_config *config, const struct source_host *host,
                                   struct error *err)
{
    int failure = config->sampler ? 0 : perf_try();
    if (is_denial(failure))
        return fall_back(config, host, failure, err);
    if (!config->sampler || strcmp(config->sampler, "perf") == 0)
        return perf_source_type.open(config, host, err);
    if (strcmp(config->sampler, "ptrace") != 0) {
        error_fill(err, true, "--sampler is perf or ptrace, not '%s'", config->sampler);
        return NULL;
    }
    struct source *source = open_ptrace(config, host, err);
    if (source)
        source_note(host, "sampling with ptrace: " PTRACE_LIMITS
                          "; --sampler perf has none of these limits");
    return source;
}
