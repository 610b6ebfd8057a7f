#include "source/perf/events/pfm_names.h"

#include <perfmon/pfmlib_perf_event.h>

int pfm_name_find(const char *name, struct pfm_event *event, const char **reason)
{
    if (pfm_initialize() != PFM_SUCCESS)
        return 0;
    struct perf_event_attr attr = {.size = sizeof attr};
    pfm_perf_encode_arg_t encoding = {.attr = &attr, .size = sizeof encoding};
    int result = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &encoding);
    *event = (struct pfm_event){attr.type, attr.config, attr.config1, attr.config2};
    *reason = pfm_strerror(result);
    pfm_terminate();
    return result == PFM_SUCCESS ? 1 : result == PFM_ERR_NOTFOUND ? 0 : -1;
}

void pfm_names_list(struct name_list *names)
{
    if (pfm_initialize() != PFM_SUCCESS)
        return;
    for (pfm_pmu_t pmu = PFM_PMU_NONE; pmu < PFM_PMU_MAX; pmu++) {
        pfm_pmu_info_t about = {.size = sizeof about};
        if (pfm_get_pmu_info(pmu, &about) != PFM_SUCCESS || !about.is_present ||
            about.type != PFM_PMU_TYPE_CORE)
            continue;
        for (int i = about.first_event; i >= 0; i = pfm_get_event_next(i)) {
            pfm_event_info_t event = {.size = sizeof event};
            if (pfm_get_event_info(i, PFM_OS_NONE, &event) == PFM_SUCCESS)
                vec_push(names, must_strdup(event.name));
        }
    }
    pfm_terminate();
}
