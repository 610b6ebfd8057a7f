/* A profile by source line. A sample belongs to the innermost of its frames that has a line, so a
 * line's cost includes its calls into code without debug information, and into the kernel. */
#pragma once

#include "analysis/profile.h"

/* Largest first, and empty if no stack has lines. Each key is a stack that ends at the line. Free
 * it with tallies_free(). */
struct tallies profile_hot_lines(const struct profile *profile, const struct catalog *catalog);
