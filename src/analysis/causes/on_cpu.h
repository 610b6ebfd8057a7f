/* Accounts for the time in which a thread was not waiting for anybody: it ran, or was ready to.
 * `link` is the one that led to the thread. */
#pragma once

#include "analysis/causes/search.h"

/* Where it ran for `left_ns` of the range, less the time that went to faults and reclaim. */
void account_running(struct cause_search *search, uint32_t link, uint32_t thread,
                     struct range range, uint64_t left_ns);

/* Its cgroup's quota, or else who had the CPU. */
void account_runnable(struct cause_search *search, uint32_t link, uint32_t thread,
                      struct range range, uint32_t cpu);
