#include "source/frames/render_waits.h"

#include <sys/param.h>

#include "base/units.h"
#include "source/frames/event_waits.h"
#include "trigger/triggers.h"

void render_waits_free(struct render_waits *waits)
{
    map_free(&waits->busy);
}

static uint64_t main_idle_ns(const struct render_waits *waits, uint64_t now_ns)
{
    return waits->is_main_idle ? minus(now_ns, MAX(waits->main_blocked_ns, waits->blocked_ns)) : 0;
}

static void observe_state(struct render_waits *waits, pid_t render_tid, const struct event *event)
{
    if (event->tid == event->pid) {
        waits->idle_ns += main_idle_ns(waits, event->time_ns);
        waits->main_woke_ns = waits->is_main_idle ? event->time_ns : waits->main_woke_ns;
        waits->main_blocked_ns = event->time_ns;
        waits->is_main_idle = false;
    } else if (event->tid == render_tid) {
        waits->blocked_ns = event->state.state == THREAD_BLOCKED ? event->time_ns : 0;
        waits->is_on_condition = false;
        waits->idle_ns = 0;
    }
}

/* A thread that has not run since the render thread was first seen has no work from it. */
void render_waits_observe(struct render_waits *waits, pid_t render_tid, const struct event *event)
{
    bool is_state = event->type == EVENT_STATE;
    bool has_wait_stack = event->type != EVENT_SAMPLE && event_has_own_stack(event);
    if (render_tid == event->pid)
        return;
    if (is_state)
        observe_state(waits, render_tid, event);
    if (event->tid == event->pid) {
        if (has_wait_stack)
            waits->is_main_idle = stack_waits_for_events(event->raw_stack);
    } else if (event->tid == render_tid) {
        map_remove(&waits->busy, (uint32_t)render_tid);
        if (has_wait_stack && waits->blocked_ns)
            waits->is_on_condition = stack_waits_on_condition(event->raw_stack);
    } else if (render_tid) {
        if (is_state || event->type == EVENT_SAMPLE) {
            waits->others_ran_ns = event->time_ns;
            map_set_number(&waits->busy, (uint32_t)event->tid, true);
        }
        if ((is_state && event->state.state == THREAD_GONE) ||
            (has_wait_stack && (stack_waits_on_condition(event->raw_stack) ||
                                stack_waits_for_events(event->raw_stack))))
            map_remove(&waits->busy, (uint32_t)event->tid);
    }
}

uint64_t render_waits_idle_ns(const struct render_waits *waits, uint64_t now_ns, uint64_t *until_ns)
{
    bool has_main_woken = waits->main_woke_ns > waits->blocked_ns;
    uint64_t alone_since_ns =
        has_main_woken ? waits->main_woke_ns : waits->blocked_ns / 2 + now_ns / 2;
    *until_ns = has_main_woken && !waits->is_main_idle ? waits->main_woke_ns : now_ns;
    if (!waits->is_on_condition || waits->busy.count || waits->others_ran_ns >= alone_since_ns)
        return 0;
    return waits->idle_ns + main_idle_ns(waits, now_ns);
}
