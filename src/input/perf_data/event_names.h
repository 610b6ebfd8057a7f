/* Names an event as perf would, for a file that does not. */
#pragma once

#include <linux/perf_event.h>

/* The caller frees it. */
char *event_name_from_attr(const struct perf_event_attr *attr);
