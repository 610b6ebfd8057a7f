/* Puts causes into words, which are the same in the terminal, in JSON, in Perfetto and on the page.
 * They hold names from the recording, so whoever shows them must keep them text. */
#pragma once

#include "analysis/causes/rows.h"
#include "event/info.h"

/* Sets the summary, and each cause's phrase and advice. */
void causes_put_in_words(struct causes *causes, struct catalog *catalog,
                         const struct recording_info *info);

/* The phrase for a cause that is shown with no chain, such as that of many snapshots. */
const char *cause_alone(struct catalog *catalog, const struct cause *cause);

/* The sentence for a trigger that has no length: a call, or a crash. */
const char *instant_summary(struct catalog *catalog, const struct event *trigger);
