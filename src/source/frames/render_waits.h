/* Tells whether a render thread that waits on a condition variable is idle. Only a timeout or
 * another thread of the process can end that wait. So if the main thread is in its event loop's
 * wait and all the others are at rest, the frame is waiting for an event too. If another thread is
 * at work, the frame may be waiting for that. All zeros is a new one. */
#pragma once

#include "base/map.h"
#include "event/event.h"

struct render_waits {
    uint64_t blocked_ns; /* When the render thread's present wait began, or 0. */
    bool is_on_condition;
    uint64_t idle_ns; /* The main thread's past waits for events, within that wait. */

    uint64_t main_blocked_ns, main_woke_ns; /* The second is from a wait for events. */
    bool is_main_idle;

    struct map busy; /* By tid: the others that have run, and not yet come to rest. */
    uint64_t others_ran_ns;
};

void render_waits_free(struct render_waits *waits);

/* Takes the states and stacks of every thread of the process. `render_tid` is 0 if not known. */
void render_waits_observe(struct render_waits *waits, pid_t render_tid, const struct event *event);

/* How much of the render thread's present wait has been idle. `until_ns` gets when that ended. */
uint64_t render_waits_idle_ns(const struct render_waits *waits, uint64_t now_ns,
                              uint64_t *until_ns);
