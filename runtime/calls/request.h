/* Asks the recorder for the plans of new modules, and applies them. */
#pragma once

#include <stdbool.h>

#include "source/calls/layout.h"

/* Waits for as long as the recorder's heartbeat goes on. Returns whether the recorder wants a
 * request for each library that is loaded later. */
bool request_plans(const struct plan_request *request, bool has_threads);
