#include "source/perf/breakpoints/go_returns.h"

#include "base/units.h"

/* Setting it takes a system call for each thread and CPU. So it moves just to time short calls, or
 * is tried again after a failure, no more often than this. */
#define TURN_NS (200 * MILLISECOND)

struct go_return {
    struct event_set events;
    uint64_t address, moved_ns;
    uint64_t on_since_ns; /* 0 while it is off. */
};

static uint64_t key_of(pid_t pid, size_t trigger)
{
    return map_pair((uint32_t)trigger, (uint32_t)pid);
}

void go_returns_free(struct go_returns *returns)
{
    map_each (entry, &returns->by_process)
        event_set_close(&((struct go_return *)entry->pointer)->events);
    map_free_objects(&returns->by_process);
}

void go_returns_forget(struct go_returns *returns, pid_t pid)
{
    for (size_t trigger = 0; trigger < MAX_TRIGGERS; trigger++) {
        struct go_return *known = map_pointer(&returns->by_process, key_of(pid, trigger));
        if (known)
            event_set_close(&known->events);
        map_remove(&returns->by_process, key_of(pid, trigger));
        free(known);
    }
}

static void move_to(const struct breakpoints *breakpoints, struct go_return *known, pid_t pid,
                    uint64_t address)
{
    struct perf_event_attr attr = breakpoints_attr_at(breakpoints, address);
    if (known->events.events.count && breakpoints_can_move(breakpoints)) {
        breakpoint_move(&known->events, &attr);
    } else {
        event_set_close(&known->events);
        breakpoint_open(&known->events, pid, &attr, breakpoints->ring_set);
    }
    known->address = address;
    known->moved_ns = clock_now_ns(breakpoints->config->clock);
    known->on_since_ns = known->events.events.count ? known->moved_ns : 0;
}

void go_returns_update(struct go_returns *returns, pid_t pid, size_t trigger,
                       struct goroutine_wants wants, bool times_all, uint64_t now_ns)
{
    uint64_t address = wants.slow_return ?: times_all ? wants.latest_return : 0;
    struct go_return *known =
        address ? map_object(&returns->by_process, key_of(pid, trigger), sizeof *known)
                : map_pointer(&returns->by_process, key_of(pid, trigger));
    if (!known)
        return;
    bool is_open = known->events.events.count;
    bool is_next_turn = minus(now_ns, known->moved_ns) >= TURN_NS;
    if (address && (is_open ? address != known->address && (wants.slow_return || is_next_turn)
                            : is_next_turn)) {
        move_to(returns->breakpoints, known, pid, address);
    } else if (is_open && !address != !known->on_since_ns) {
        event_set_enable(&known->events, address);
        known->on_since_ns = address ? clock_now_ns(returns->breakpoints->config->clock) : 0;
    }
}

uint64_t go_returns_since_ns(const struct go_returns *returns, pid_t pid, size_t trigger,
                             uint64_t address)
{
    const struct go_return *known = map_pointer(&returns->by_process, key_of(pid, trigger));
    return known && known->address == address && known->on_since_ns ? known->on_since_ns
                                                                    : UINT64_MAX;
}

bool go_returns_has(const struct go_returns *returns, pid_t pid, size_t trigger, uint64_t id)
{
    const struct go_return *known = map_pointer(&returns->by_process, key_of(pid, trigger));
    return known && event_set_has(&known->events, id);
}
