/* The names that perf gives to the kernel's generic events. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "source/perf/events/name_list.h"

/* Sets type and config for a software, hardware or cache event, or for rNNN. */
bool event_name_find(const char *name, struct perf_event_attr *attr);

/* Appends the usual spelling of each. */
void event_names_list(struct name_list *names);

/* The name that perf would give to any event. The caller frees it. */
char *event_name_from_attr(const struct perf_event_attr *attr);
