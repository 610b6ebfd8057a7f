/* The causes of a goroutine's time on no thread. What it parked on is read off its stack. */
#pragma once

#include "analysis/causes/search.h"

void account_off_thread(struct cause_search *search, const struct event *trigger,
                        const struct stint *stint);
