/* Divides a stretch of one thread's time among its causes. Each wait is followed to the thread that
 * kept it going, and that thread's time is divided in turn, but only the time that the wait covers.
 * Where there is no evidence, the cause is unknown. docs/reference/causes.md gives the rules. */
#pragma once

#include "analysis/causes/rows.h"
#include "analysis/index.h"

struct cause_search;

/* The index must hold every thread. `event` names the samples that say where running time went. */
struct cause_search *cause_search_new(const struct index *index, const struct input *input,
                                      const char *event);
void cause_search_free(struct cause_search *search);

/* Explains the trigger's span. That lies in `whole`, which is one of the index's ranges. What comes
 * after the span can show whom a wait inside it was for. */
struct causes causes_find(struct cause_search *search, const struct event *trigger,
                          struct range whole);
void causes_free(struct causes *causes);
