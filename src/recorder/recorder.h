/* The recorder's event loop: from the target, through the sources, into the store. */
#pragma once

#include "recorder/options.h"

/* Records until there is a reason to stop, and saves. It returns only when a launched command has
 * ended. Gives the exit status, or -1 if recording could not start. */
int recorder_run(const struct record_options *options, struct error *err);
