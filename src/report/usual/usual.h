/* Prints how a trigger stands among its kind. This is not a finding of its own. */
#pragma once

#include <stdio.h>

#include "event/trigger.h"

/* Prints a line with the count, the median, the 99th percentile and a histogram, if it is known. */
void print_usual(FILE *out, const struct usual *usual);
