/* Breakpoints where Go calls return to, which time their ends exactly. A goroutine may return on
 * any thread, so each is set in a whole process. A trigger has one in each, which moves between
 * call sites. */
#pragma once

#include "source/goroutines/goroutine_calls.h"
#include "source/perf/breakpoints/breakpoints.h"

struct go_returns {
    struct breakpoints *breakpoints;
    struct map by_process; /* And by trigger. */
};

void go_returns_free(struct go_returns *returns);
void go_returns_forget(struct go_returns *returns, pid_t pid);

/* Puts it where a slow call will return. With none, and if `times_all`, it goes to the latest
 * call's site; otherwise it is off. */
void go_returns_update(struct go_returns *returns, pid_t pid, size_t trigger,
                       struct goroutine_wants wants, bool times_all, uint64_t now_ns);

/* Since when it has been on at that address, or UINT64_MAX. */
uint64_t go_returns_since_ns(const struct go_returns *returns, pid_t pid, size_t trigger,
                             uint64_t address);

/* Whether the event is one of its. */
bool go_returns_has(const struct go_returns *returns, pid_t pid, size_t trigger, uint64_t id);
