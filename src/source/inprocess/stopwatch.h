/* Times one zone or frame against a trigger, and sends the trigger's event and its end. */
#pragma once

#include "source/inprocess/ring_reader.h"

struct stopwatch {
    const struct ring_host *host;
    size_t trigger;
    pid_t pid, tid;
    uint64_t start_ns; /* 0 while it is not running. */
    bool has_fired;
};

/* What it times is known to have lasted until then. */
static inline void stopwatch_check(struct stopwatch *watch, uint64_t time_ns)
{
    if (!watch->start_ns || watch->has_fired)
        return;
    const struct trigger_list *triggers = &watch->host->config->triggers;
    if (minus(time_ns, watch->start_ns) < triggers->items[watch->trigger].threshold_ns)
        return;
    watch->has_fired = true;
    struct event event =
        trigger_event(triggers, watch->trigger, watch->pid, watch->tid, watch->start_ns);
    sink_send(watch->host->host->sink, &event);
}

/* Stops it without a last check. */
static inline void stopwatch_stop(struct stopwatch *watch, uint64_t time_ns)
{
    if (watch->has_fired) {
        uint64_t fired_ns =
            watch->start_ns + watch->host->config->triggers.items[watch->trigger].threshold_ns;
        struct event event =
            trigger_end_event(watch->trigger, watch->pid, watch->tid, MAX(time_ns, fired_ns));
        sink_send(watch->host->host->sink, &event);
    }
    watch->start_ns = 0;
    watch->has_fired = false;
}
