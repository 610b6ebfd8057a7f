#include "source/perf/events/pmu.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/file.h"
#include "source/perf/events/event_names.h"

void pmu_list(struct name_list *pmus)
{
    name_list_add_folder(pmus, AT_FDCWD, PMU_FOLDER, "*");
}

void pmu_list_cores(struct name_list *pmus)
{
    struct name_list all = {0};
    pmu_list(&all);
    char text[8];
    vec_each (pmu, &all)
        if (strcmp(*pmu, "cpu") == 0 ||
            file_read_text(text, sizeof text, PMU_FOLDER "/%s/cpus", *pmu) > 0)
            vec_push(pmus, must_strdup(*pmu));
    vec_free_objects(&all);
}

void pmu_list_names(const char *pmu, const char *folder, struct name_list *names)
{
    char *path = must_format(PMU_FOLDER "/%s/%s", pmu, folder);
    name_list_add_folder(names, AT_FDCWD, path, "!(*.*)"); /* Not an event's .unit or .scale. */
    free(path);
}

long pmu_type(const char *pmu)
{
    char text[32];
    return file_read_text(text, sizeof text, PMU_FOLDER "/%s/type", pmu) > 0
               ? strtol(text, NULL, 10)
               : -1;
}

uint32_t pmu_capability(const char *pmu, const char *name)
{
    char text[32];
    return file_read_text(text, sizeof text, PMU_FOLDER "/%s/caps/%s", pmu, name) > 0
               ? (uint32_t)strtoul(text, NULL, 10)
               : 0;
}

/* Consumes the first of a list like 0-3,8,10-11. */
static bool take_range(char **text, unsigned long *first, unsigned long *last)
{
    if (!isdigit((unsigned char)**text))
        return false;
    *first = strtoul(*text, text, 10);
    *last = **text == '-' ? strtoul(*text + 1, text, 10) : *first;
    *text += **text == ',';
    return true;
}

void pmu_cpus(const char *pmu, struct pid_list *cpus)
{
    char text[4096], *rest = text;
    if (file_read_text(text, sizeof text, PMU_FOLDER "/%s/cpus", pmu) > 0)
        cpu_list_parse(strsep(&rest, "\n"), cpus);
}

bool pmu_has_event(const char *pmu, const char *name)
{
    char text[8];
    return !strchr(name, '.') &&
           file_read_text(text, sizeof text, PMU_FOLDER "/%s/events/%s", pmu, name) > 0;
}

static __u64 *config_named(struct perf_event_attr *attr, const char *name)
{
    return strcmp(name, "config") == 0    ? &attr->config
           : strcmp(name, "config1") == 0 ? &attr->config1
           : strcmp(name, "config2") == 0 ? &attr->config2
                                          : NULL;
}

/* A format looks like config:0-7,32-35, and takes the value's bits from the lowest up. */
static int apply_format(char *format, const struct event_term *term, struct perf_event_attr *attr,
                        struct error *err)
{
    unsigned long long value;
    if (event_term_number(term, &value, err) < 0)
        return -1;
    __u64 *config = config_named(attr, strsep(&format, ":"));
    if (!config || !format)
        return error_set(err, "the term %s sets an attribute that is not supported; leave it out",
                         term->name);
    unsigned width = 0;
    for (unsigned long bit, last; take_range(&format, &bit, &last);)
        for (; bit <= last && bit < 64; bit++, width++, value >>= 1)
            *config = (*config & ~(1ull << bit)) | (value & 1) << bit;
    if (value)
        return error_usage(err, "%s=%s is too large: the term has %u bits", term->name, term->value,
                           width);
    return 0;
}

static int apply_field(const char *pmu, const struct event_term *term, struct perf_event_attr *attr,
                       struct error *err)
{
    char format[256];
    if (file_read_text(format, sizeof format, PMU_FOLDER "/%s/format/%s", pmu, term->name) > 0)
        return apply_format(format, term, attr, err);
    struct perf_event_attr generic;
    if (!term->value && event_name_find(term->name, &generic) && generic.type == PERF_TYPE_RAW) {
        attr->config = generic.config;
        return 0;
    }
    __u64 *config = config_named(attr, term->name);
    if (config)
        return event_term_number(term, config, err);
    struct name_list names = {0};
    pmu_list_names(pmu, "format", &names);
    pmu_list_names(pmu, "events", &names);
    struct name_hint hint =
        name_hint(term->name, &names, "its format and events folders in " PMU_FOLDER " list them");
    vec_free_objects(&names);
    return error_usage(err, "the PMU %s has no term or event '%s'; %s", pmu, term->name, hint.text);
}

int pmu_apply_term(const char *pmu, const struct event_term *term, struct perf_event_attr *attr,
                   struct error *err)
{
    char text[1024];
    if (term->value || !pmu_has_event(pmu, term->name) ||
        file_read_text(text, sizeof text, PMU_FOLDER "/%s/events/%s", pmu, term->name) <= 0)
        return apply_field(pmu, term, attr, err);
    struct event_terms terms = {0};
    event_terms_parse(&terms, text);
    int result = 0;
    vec_each (part, &terms) {
        /* A question mark leaves the value to the user, and a period is only a suggestion. */
        bool is_open = part->value && strcmp(part->value, "?") == 0;
        if (result == 0 && !is_open && strcmp(part->name, "period") != 0)
            result = apply_field(pmu, part, attr, err);
    }
    event_terms_free(&terms);
    return result;
}
