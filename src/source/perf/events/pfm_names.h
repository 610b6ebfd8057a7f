/* The vendors' names for this CPU's events, such as INST_RETIRED:ANY_P, through libpfm4. Its
 * header has its own copy of the kernel's, so the two cannot meet in one file. */
#pragma once

#include <stdint.h>

#include "source/perf/events/name_list.h"

struct pfm_event {
    uint32_t type;
    uint64_t config, config1, config2;
};

/* 1 if it is found, and 0 if not. -1 if the event exists but its masks or attributes are wrong,
 * with the library's reason. */
int pfm_name_find(const char *name, struct pfm_event *event, const char **reason);

/* Appends the names of this CPU's events. */
void pfm_names_list(struct name_list *names);
