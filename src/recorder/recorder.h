/* The recorder's event loop: from the target, through the sources, into the store. */
#pragma once

#include "recorder/options.h"

/* Records until there is a reason to stop, and saves. It returns only when a launched command has
 * ended, and then gives the command's exit status. Otherwise it gives 0, or -1. */
int recorder_run(const struct record_options *options, struct error *err);
