/* Starts the user's web browser. */
#pragma once

#include <stdbool.h>

/* Opens the link with $BROWSER, or on a local desktop with xdg-open. It returns false if there
 * is neither, or it cannot be started. */
bool browser_open(const char *link);
