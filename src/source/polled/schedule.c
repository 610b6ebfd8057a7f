#include "source/polled/schedule.h"

#include "base/units.h"

/* Shorter waits for a CPU are mostly the sampler's own doing, and would only swell the file. */
#define SHORTEST_WAIT_NS (200 * MICROSECOND)

struct shares {
    uint64_t running_ns, waiting_ns, blocked_ns;
};

void schedule_begin(struct schedule *schedule, const struct thread_stats *stats)
{
    *schedule = (struct schedule){.last = *stats,
                                  .is_asleep = stats->task.state != 'R',
                                  .shown_running_ns = stats->counters.running_ns,
                                  .shown_waiting_ns = stats->counters.waiting_ns};
}

/* The counter of the state that the thread is in lags. Without a sleep, that state gets the rest.
 */
static struct shares divide(const struct schedule *schedule, const struct thread_stats *stats,
                            uint64_t length_ns, bool has_slept)
{
    if (!stats->counters
             .timeslices) { /* With no counters, the two ends are all there is to go by. */
        uint64_t running_ns = length_ns / 2 * (!schedule->is_asleep + (stats->task.state == 'R'));
        running_ns = has_slept ? MIN(running_ns, length_ns / 2) : length_ns;
        return (struct shares){running_ns, 0, length_ns - running_ns};
    }
    uint64_t running_ns = minus(stats->counters.running_ns, schedule->shown_running_ns);
    uint64_t waiting_ns = minus(stats->counters.waiting_ns, schedule->shown_waiting_ns);
    if (!has_slept && thread_stats_on_cpu(stats)) {
        waiting_ns = MIN(waiting_ns, length_ns);
        return (struct shares){length_ns - waiting_ns, waiting_ns, 0};
    }
    /* A sleep must show, however short, since it ends a busy spell. */
    uint64_t room_ns = minus(length_ns, has_slept ? 2 * MICROSECOND : 0);
    running_ns = MIN(running_ns, room_ns);
    waiting_ns = has_slept ? MIN(waiting_ns, room_ns - running_ns) : length_ns - running_ns;
    return (struct shares){running_ns, waiting_ns, length_ns - running_ns - waiting_ns};
}

static void add_state(struct interval *interval, uint64_t *at_ns, enum thread_state state,
                      uint64_t length_ns)
{
    if (!length_ns)
        return;
    interval->states[interval->count].state = state;
    interval->states[interval->count++].start_ns = *at_ns;
    *at_ns += length_ns;
}

static void arrange(struct interval *interval, struct shares shares, uint64_t at_ns,
                    bool was_asleep, bool is_asleep)
{
    uint64_t first_run_ns =
        was_asleep || is_asleep || !shares.blocked_ns ? 0 : shares.running_ns / 2;
    uint64_t last_block_ns = !is_asleep ? 0 : shares.blocked_ns / (was_asleep ? 2 : 1);
    add_state(interval, &at_ns, THREAD_RUNNING, first_run_ns);
    add_state(interval, &at_ns, THREAD_BLOCKED, shares.blocked_ns - last_block_ns);
    add_state(interval, &at_ns, THREAD_PREEMPTED, shares.waiting_ns);
    add_state(interval, &at_ns, THREAD_RUNNING, shares.running_ns - first_run_ns);
    add_state(interval, &at_ns, THREAD_BLOCKED, last_block_ns);
}

struct interval schedule_advance(struct schedule *schedule, const struct thread_stats *stats,
                                 struct range since_last, bool is_stopping)
{
    bool is_asleep = stats->task.state != 'R' && !(is_stopping && stats->task.state == 't');
    bool is_on_cpu = thread_stats_on_cpu(stats);
    uint64_t sleeps = minus(stats->sleeps, schedule->last.sleeps);
    uint64_t own_sleeps = MIN(sleeps, schedule->own_stops);
    bool has_slept = sleeps > own_sleeps || is_asleep || schedule->is_asleep;
    struct shares shares =
        divide(schedule, stats, minus(since_last.end_ns, since_last.start_ns), has_slept);

    /* What is left over of a counter that is up to date can no longer be placed. */
    schedule->shown_running_ns =
        is_on_cpu ? schedule->shown_running_ns + shares.running_ns : stats->counters.running_ns;
    schedule->shown_waiting_ns = is_on_cpu || is_asleep
                                     ? stats->counters.waiting_ns
                                     : schedule->shown_waiting_ns + shares.waiting_ns;

    if (shares.waiting_ns < SHORTEST_WAIT_NS && shares.running_ns) {
        *(has_slept ? &shares.blocked_ns : &shares.running_ns) += shares.waiting_ns;
        shares.waiting_ns = 0;
    }
    /* A wake must show too, so that the new wait gets a stack of its own. */
    if (sleeps > own_sleeps && schedule->is_asleep && !shares.running_ns && shares.blocked_ns > 2) {
        shares.running_ns++;
        shares.blocked_ns--;
    }
    struct interval interval = {
        .running_ns = shares.running_ns,
        .has_slept = has_slept,
        .has_several_sleeps = sleeps - own_sleeps + schedule->is_asleep > 1,
        .is_computing =
            is_on_cpu || (stats->task.state == 'R' &&
                          (!has_slept || stats->preemptions > schedule->last.preemptions)),
    };
    arrange(&interval, shares, since_last.start_ns, schedule->is_asleep, is_asleep);
    if (!is_asleep && interval.count && interval.states[interval.count - 1].state == THREAD_BLOCKED)
        add_state(&interval, &since_last.end_ns, is_on_cpu ? THREAD_RUNNING : THREAD_PREEMPTED, 1);
    schedule->own_stops = is_stopping ? schedule->own_stops - own_sleeps : 0;
    schedule->last = *stats;
    schedule->is_asleep = is_asleep;
    return interval;
}
