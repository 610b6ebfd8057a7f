/* What the words of -e ask for: which events, with which modifiers and terms. */
#pragma once

#include "source/perf/events/event_syntax.h"
#include "source/perf/events/sampled_events.h"

#define NO_PMU                                                                                     \
    "this machine offers no hardware counters (no PMU), as is usual in a virtual machine; use -e " \
    "cpu-clock, or turn on the hypervisor's virtual PMU"

struct event_choice {
    struct sampled_event event; /* Its attr has a period or frequency only if a term gave one. */
    const struct event_spec *spec;
    uint64_t stack_size;
    bool is_leaf_only;
    uint32_t branch_counter_count; /* Of its PMU. */
};

NAMED_VEC(event_choices, struct event_choice);

struct event_chooser {
    const struct perf_access *access;
    const struct sampler_options *options;
    const struct source_config *config;
    struct sampled_events *owner; /* Of the tracepoints that are loaded. */
    struct name_list cores;       /* The PMU of each kind of core. */
    const char *core_pmu;         /* The one of them that counts the generic events; or NULL. */
    int tracefs_fd;               /* -1 until it is needed. The caller closes it. */
};

/* Appends the event, or all that a pattern matches. The caller frees them, even on failure. */
int event_choose(struct event_chooser *chooser, const struct event_spec *spec,
                 struct event_choices *choices, struct error *err);

static inline bool event_has_modifier(const struct event_choice *choice, const char *letters)
{
    return strpbrk(choice->spec->modifiers, letters);
}

static inline bool attr_is_generic(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

static inline bool attr_is_hardware(const struct perf_event_attr *attr)
{
    return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT;
}
