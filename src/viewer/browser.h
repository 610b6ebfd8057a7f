#pragma once

#include <stdbool.h>

/* Opens the link with $BROWSER, or on a local desktop with xdg-open. False if there is neither. */
bool browser_open(const char *link);
