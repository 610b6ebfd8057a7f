/* The kernel's PMUs, as sysfs describes them: their terms, named events and capabilities. */
#pragma once

#include <linux/perf_event.h>

#include "base/procfs.h"
#include "source/perf/events/event_syntax.h"
#include "source/perf/events/name_list.h"

#define PMU_FOLDER "/sys/bus/event_source/devices"

/* Appends all PMUs, or those of the CPU's cores: one, or one for each kind of core. */
void pmu_list(struct name_list *pmus);
void pmu_list_cores(struct name_list *pmus);

/* Appends what its "events" or "format" folder names. */
void pmu_list_names(const char *pmu, const char *folder, struct name_list *names);

/* For perf_event_attr.type; -1 if there is no such PMU. */
long pmu_type(const char *pmu);

/* A number in its caps folder; 0 if it is absent. */
uint32_t pmu_capability(const char *pmu, const char *name);

/* Appends the CPUs that it is confined to, if it is. */
void pmu_cpus(const char *pmu, struct pid_list *cpus);

bool pmu_has_event(const char *pmu, const char *name);

/* Sets the bits of a term, or of all the terms of a named event. */
int pmu_apply_term(const char *pmu, const struct event_term *term, struct perf_event_attr *attr,
                   struct error *err);
