#include "source/perf/events/event_choice.h"

#include <errno.h>

#include "base/units.h"
#include "source/perf/events/event_names.h"
#include "source/perf/events/pfm_names.h"
#include "source/perf/events/pmu.h"
#include "source/perf/events/tracefs.h"

#define HIGHEST_PRECISION 3

static int apply_modifiers(struct event_choice *choice, struct error *err)
{
    struct perf_event_attr *attr = &choice->event.attr;
    if (event_has_modifier(choice, "ukh")) {
        attr->exclude_user = !event_has_modifier(choice, "u");
        attr->exclude_kernel = !event_has_modifier(choice, "k");
        attr->exclude_hv = !event_has_modifier(choice, "h");
    }
    unsigned precision = 0;
    for (const char *letter = choice->spec->modifiers; *letter; letter++)
        precision += *letter == 'p';
    if (precision > HIGHEST_PRECISION)
        return error_usage(err, "%s asks for too much precision; the most is :ppp",
                           choice->spec->text);
    if (attr_is_hardware(attr))
        attr->precise_ip = event_has_modifier(choice, "P") ? HIGHEST_PRECISION : precision;
    /* Precise samples are written through the host's addresses, which a guest does not have. */
    attr->exclude_guest =
        !event_has_modifier(choice, "G") && (event_has_modifier(choice, "H") || attr->precise_ip);
    attr->exclude_host = event_has_modifier(choice, "G") && !event_has_modifier(choice, "H");
    attr->exclude_idle = event_has_modifier(choice, "I");
    attr->pinned = event_has_modifier(choice, "D");
    attr->exclusive = event_has_modifier(choice, "e");
    return 0;
}

static int apply_call_graph(struct event_choice *choice, const char *how, struct error *err)
{
    choice->is_leaf_only = strcmp(how, "no") == 0;
    if (choice->is_leaf_only || strcmp(how, "fp") == 0)
        choice->stack_size = 0;
    else if (strcmp(how, "dwarf") != 0)
        return error_usage(err, "call-graph is dwarf, fp or no, not '%s'", how);
    return 0;
}

/* `pmu` is NULL for an event that takes only the terms that all do. */
static int apply_term(struct event_choice *choice, const char *pmu, const struct event_term *term,
                      struct error *err)
{
    struct perf_event_attr *attr = &choice->event.attr;
    bool is_frequency = strcmp(term->name, "freq") == 0;
    if (is_frequency || strcmp(term->name, "period") == 0) {
        attr->freq = is_frequency;
        if (event_term_number(term, &attr->sample_period, err) < 0)
            return -1;
        if (!term->value || !attr->sample_period)
            return error_usage(err, "%s in %s needs a value above 0, as in %s=1000", term->name,
                               choice->spec->text, term->name);
    } else if (strcmp(term->name, "name") == 0) {
        if (!term->value || !*term->value)
            return error_usage(err, "name in %s needs a value, as in name=misses",
                               choice->spec->text);
        free(choice->event.name);
        choice->event.name = must_strdup(term->value);
    } else if (strcmp(term->name, "call-graph") == 0) {
        return apply_call_graph(choice, term->value ?: "", err);
    } else if (strcmp(term->name, "stack-size") == 0) {
        return parse_size(term->value ?: "", &choice->stack_size, err);
    } else if (pmu) {
        return pmu_apply_term(pmu, term, attr, err);
    } else {
        return error_usage(
            err, "unknown term '%s' in %s; it takes period, freq, name, call-graph and stack-size",
            term->name, choice->spec->text);
    }
    return 0;
}

static struct event_choice *add_choice(const struct event_chooser *chooser,
                                       const struct event_spec *spec, const char *name,
                                       struct event_choices *choices)
{
    struct sampled_event event = {.attr = perf_base_attr(chooser->access, chooser->config->clock),
                                  .name = must_strdup(name)};
    vec_push(choices, (struct event_choice){.event = event,
                                            .spec = spec,
                                            .stack_size = chooser->options->stack_size});
    return vec_last(choices);
}

static int refine(struct event_choice *choice, const char *pmu, struct error *err)
{
    vec_each (term, &choice->spec->terms)
        if (apply_term(choice, pmu, term, err) < 0)
            return -1;
    return apply_modifiers(choice, err);
}

static void place_on(struct event_choice *choice, const char *pmu)
{
    pmu_cpus(pmu, &choice->event.cpus);
    choice->event.lbr_depth = pmu_capability(pmu, "branches");
    choice->branch_counter_count = pmu_capability(pmu, "branch_counter_nr");
}

/* `alias` is one of the PMU's named events, or NULL. */
static int choose_from_pmu(const struct event_chooser *chooser, const struct event_spec *spec,
                           const char *pmu, char *alias, struct event_choices *choices,
                           struct error *err)
{
    struct event_choice *choice = add_choice(chooser, spec, spec->text, choices);
    choice->event.attr.type = (uint32_t)pmu_type(pmu);
    choice->event.attr.config = 0;
    place_on(choice, pmu);
    if (alias && pmu_apply_term(pmu, &(struct event_term){alias, NULL}, &choice->event.attr, err))
        return -1;
    return refine(choice, pmu, err);
}

static int choose_encoded(const struct event_chooser *chooser, const struct event_spec *spec,
                          const struct pfm_event *code, struct event_choices *choices,
                          struct error *err)
{
    struct event_choice *choice = add_choice(chooser, spec, spec->text, choices);
    struct perf_event_attr *attr = &choice->event.attr;
    attr->type = code->type;
    attr->config = code->config;
    attr->config1 = code->config1;
    attr->config2 = code->config2;
    bool is_generic = attr_is_generic(attr);
    if (is_generic && chooser->cores.count > 1)
        attr->config |= (uint64_t)pmu_type(chooser->core_pmu) << PERF_PMU_TYPE_SHIFT;

    vec_each (pmu, &chooser->cores)
        if (is_generic                  ? strcmp(*pmu, chooser->core_pmu ?: "") == 0
            : chooser->cores.count == 1 ? attr_is_hardware(attr)
                                        : pmu_type(*pmu) == attr->type)
            place_on(choice, *pmu);
    return refine(choice, NULL, err);
}

static int choose_tracepoints(const struct event_chooser *chooser, const struct event_spec *spec,
                              const struct name_list *names, struct event_choices *choices,
                              struct error *err)
{
    vec_each (name, names) {
        struct tracepoint *tracepoint = tracefs_load(chooser->tracefs_fd, *name);
        if (!tracepoint)
            return error_set(err, "cannot read the format of %s: %m; %s", *name,
                             errno == EACCES ? "run as root (sudo)" : "leave it out of -e");
        vec_push(&chooser->owner->tracepoints, tracepoint);
        struct event_choice *choice = add_choice(chooser, spec, *name, choices);
        choice->event.tracepoint = tracepoint;
        choice->event.attr.type = PERF_TYPE_TRACEPOINT;
        choice->event.attr.config = tracepoint_id(tracepoint);
        /* These come by the hundred thousand a second, and all from one ioctl. */
        if (strcmp(*name, "kvm:kvm_exit") == 0 || strcmp(*name, "kvm:kvm_entry") == 0)
            apply_call_graph(choice, "no", err);
        if (refine(choice, NULL, err) < 0)
            return -1;
    }
    return 0;
}

static int explain_unknown(const struct event_chooser *chooser, const struct event_spec *spec,
                           struct error *err)
{
    struct name_list names = {0}, pmus = {0};
    pmu_list(&pmus);
    vec_each (pmu, &pmus) {
        pmu_list_names(*pmu, "events", &names);
        if (spec->has_terms)
            vec_push(&names, must_strdup(*pmu));
    }
    event_names_list(&names);
    pfm_names_list(&names);
    if (chooser->tracefs_fd >= 0)
        tracefs_match(chooser->tracefs_fd, "*", "*", &names);
    struct name_hint hint =
        name_hint(spec->base, &names,
                  strchr(spec->base, ':')
                      ? "`sudo perf list` shows what there is, and a driver's tracepoints come "
                        "with its module"
                      : "try cpu-clock, page-faults or a tracepoint such as sched:sched_switch");
    vec_free_objects(&names);
    vec_free_objects(&pmus);
    if (spec->has_terms && strncmp(spec->base, "cpu", 3) == 0 && !chooser->core_pmu &&
        spec->base[3] != '-')
        return error_set(err, "cannot sample on %s: " NO_PMU, spec->text);
    return error_usage(err, "unknown event%s '%s'; %s", spec->has_terms ? " or PMU" : "",
                       spec->base, hint.text);
}

/* Returns as pfm_name_find() does. */
static int try_alias(const struct event_chooser *chooser, const struct event_spec *spec,
                     struct event_choices *choices, struct error *err)
{
    struct name_list pmus = {0};
    if (chooser->core_pmu)
        vec_push(&pmus, must_strdup(chooser->core_pmu));
    pmu_list(&pmus);
    int found = 0;
    vec_each (pmu, &pmus)
        if (!found && pmu_has_event(*pmu, spec->base))
            found = choose_from_pmu(chooser, spec, *pmu, spec->base, choices, err) ?: 1;
    vec_free_objects(&pmus);
    return found;
}

/* Likewise. */
static int try_tracepoints(const struct event_chooser *chooser, const struct event_spec *spec,
                           struct event_choices *choices, struct error *err)
{
    const char *colon = strchr(spec->base, ':');
    if (!colon || chooser->tracefs_fd < 0)
        return 0;
    char *systems = must_format("%.*s", (int)(colon - spec->base), spec->base);
    struct name_list names = {0};
    tracefs_match(chooser->tracefs_fd, systems, colon + 1, &names);
    int found = names.count ? choose_tracepoints(chooser, spec, &names, choices, err) ?: 1 : 0;
    vec_free_objects(&names);
    free(systems);
    return found;
}

static int check_suffix(const struct event_spec *spec, struct error *err)
{
    size_t size = strcspn(spec->base, ":");
    char *head = must_format("%.*s", (int)size, spec->base);
    /* Some systems of tracepoints, such as "branch", are spelt like a cache. */
    struct perf_event_attr attr;
    bool is_event = event_name_find(head, &attr) && attr.type != PERF_TYPE_HW_CACHE;
    free(head);
    if (is_event)
        return error_usage(err, "unknown modifier '%s' on %s; each is a letter of " EVENT_MODIFIERS,
                           spec->base + size + 1, spec->text);
    return 0;
}

int event_choose(struct event_chooser *chooser, const struct event_spec *spec,
                 struct event_choices *choices, struct error *err)
{
    if (spec->has_terms && pmu_type(spec->base) >= 0)
        return choose_from_pmu(chooser, spec, spec->base, NULL, choices, err);
    struct perf_event_attr generic;
    if (event_name_find(spec->base, &generic))
        return choose_encoded(chooser, spec,
                              &(struct pfm_event){.type = generic.type, .config = generic.config},
                              choices, err);
    int found = try_alias(chooser, spec, choices, err);
    if (found)
        return MIN(found, 0);

    if (chooser->tracefs_fd < 0)
        chooser->tracefs_fd = tracefs_open();
    int cause = errno;
    found = try_tracepoints(chooser, spec, choices, err) ?: check_suffix(spec, err);
    if (found)
        return MIN(found, 0);

    struct pfm_event code;
    const char *reason;
    found = pfm_name_find(spec->base, &code, &reason);
    if (found > 0)
        return choose_encoded(chooser, spec, &code, choices, err);
    if (found < 0 && !strpbrk(spec->base, "*?["))
        return error_usage(err, "libpfm4 cannot encode %s: %s; check what follows its name",
                           spec->base, reason);
    if (chooser->tracefs_fd >= 0 || !strchr(spec->base, ':') || strstr(spec->base, "::"))
        return explain_unknown(chooser, spec, err);
    errno = cause;
    if (cause == EACCES || cause == EPERM)
        return error_set(err,
                         "no permission to look up the tracepoint %s in tracefs; run as root "
                         "(sudo), and in a container, mount /sys/kernel/tracing from the host",
                         spec->base);
    return error_set(err,
                     "cannot look up the tracepoint %s: tracefs is not available (%m); mount it "
                     "with: sudo mount -t tracefs tracefs /sys/kernel/tracing",
                     spec->base);
}
