/* Prints the causes of an explanation. This is not a finding of its own. */
#pragma once

#include <stdio.h>

#include "analysis/causes/rows.h"

struct json;

/* Prints "Cause:" and a sentence, folded to the screen. */
void print_summary(FILE *out, const char *summary);

/* Prints the chains of waits that took at least `notable_ns`, and what each thread in them did. */
void print_chains(FILE *out, const struct catalog *catalog, const struct causes *causes,
                  uint64_t notable_ns);

/* Writes "summary" and "causes". */
void json_causes(struct json *json, const struct catalog *catalog, const struct causes *causes);
