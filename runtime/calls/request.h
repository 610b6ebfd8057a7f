/* Asks the recorder for the plans of new modules, and applies them. */
#pragma once

#include <stdbool.h>

#include "source/calls/layout.h"

/* Fills in the secret. It waits for as long as the recorder shows life. Returns whether that wants
 * to hear of libraries that are loaded later. */
bool request_plans(struct plan_request *request, bool are_threads_about);
