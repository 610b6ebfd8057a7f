/* Groups a profile's samples by process, thread, module or cgroup. */
#pragma once

#include "analysis/totals.h"

enum grouping { BY_NOTHING, BY_PROCESS, BY_THREAD, BY_MODULE, BY_CGROUP, GROUPING_END };

#define GROUPINGS "process, thread, module or cgroup"

int grouping_parse(const char *name, enum grouping *by, struct error *err);
const char *grouping_name(enum grouping by);

/* `profile` is one of those in `totals`. The costliest group comes first, and processes and threads
 * that got no samples are there too. The caller frees the table. */
struct groups groups_make(const struct totals *totals, const struct profile *profile,
                          const struct catalog *catalog, enum grouping by);
