#include "analysis/causes/series.h"

#include "analysis/causes/keepers.h"
#include "analysis/causes/wait_kind.h"

/* A wait that is begun again within this much running time may still be the same wait. */
#define LONGEST_RETRY_NS MILLISECOND

/* For waits with no holder in a run for a runtime's lock: how many in a row are given one, and for
 * how long the thread may run between two. */
#define MOST_BRIDGED 200
#define LONGEST_BRIDGED_TURN_NS (250 * MICROSECOND)

/* A waker that has woken a thread for nothing before is believed only if the thread then ran within
 * this part of the time between those wakes. */
#define DOUBTFUL_SHARE 20

/* A timeout runs from a little before the switch. */
#define ENTRY_NS (50 * MICROSECOND)

/* Without the kernel's wake events, nothing tells a signal from what a poll was for. The thread
 * that is being explained is inside one request, so whatever sent it straight back was not that. */
static bool is_retried(struct cause_search *search, const struct series *series,
                       const struct wait *wait)
{
    return wait_was_cut_short(search, wait) ||
           (series->is_explained && !wait->clue_count && wait_kind(search, wait) == WAITED_ON_POLL);
}

/* The thread's next wait, if it went straight back to the same one. It sets `is_unsure` if it meets
 * a wait that was not read. */
static const struct wait *begun_again(struct cause_search *search, const struct series *series,
                                      const struct wait *wait, bool *is_unsure)
{
    uint32_t place = catalog_user_stack(search->catalog, wait->stack);
    bool is_condition = futex_use_of(search, wait) == FUTEX_CONDITION;
    struct range rest = range_overlap((struct range){wait->ended_ns, UINT64_MAX}, search->whole);
    uint64_t ran_ns = 0;
    for (struct index_walk walk = index_walk(search->index, INDEX_STATES, wait->thread, rest);
         place && ran_ns < LONGEST_RETRY_NS && index_next(&walk); search->steps_left--) {
        const struct wait *next = index_wait(search->index, &walk.at);
        ran_ns += walk.at.state == THREAD_RUNNING ? walk.at.dur_ns : 0;
        *is_unsure |= next && !next->stack;
        /* On its way it takes the condition's mutex, often too quickly to be read. */
        if (!next || (is_condition && (!next->stack || futex_use_of(search, next) == FUTEX_LOCK)))
            continue;
        bool is_other_futex = wait_kind(search, wait) == WAITED_ON_FUTEX && wait->object.name &&
                              next->object.name && wait->object.name != next->object.name;
        return catalog_user_stack(search->catalog, next->stack) == place && !is_other_futex &&
                       wait_over_ns(next) <= series->until_ns
                   ? next
                   : NULL;
    }
    return NULL;
}

/* Whether the thread gave work to the one that ended its next wait, which was idle until then. */
static bool asked_again(struct cause_search *search, const struct wait *wait,
                        const struct wait *next)
{
    struct range moment = {minus(wait->ended_ns, 1), wait->ended_ns};
    struct index_walk walk = index_walk(search->index, INDEX_STATES, next->wake.thread, moment);
    const struct wait *idle = index_next(&walk) ? index_wait(search->index, &walk.at) : NULL;
    return idle && idle->wake.thread == wait->thread;
}

static const struct wait *last_of_run(struct cause_search *search, struct series *series,
                                      struct run *run, const struct wait *wait)
{
    if (run->last && wait->began_ns >= run->start_ns && wait->ended_ns <= run->last->ended_ns)
        return run->last;
    *run = (struct run){wait->began_ns, .last = wait};
    for (;;) {
        bool is_retry = is_retried(search, series, run->last);
        bool is_unsure = search->info->state_tick_ns;
        const struct wait *next = is_retry || run == &series->rechecks
                                      ? begun_again(search, series, run->last, &is_unsure)
                                      : NULL;
        run->may_go_on = is_unsure && run->last != wait;
        if (!next || search->steps_left-- <= 0 ||
            (!is_retry && asked_again(search, run->last, next)))
            return run->last;
        run->last = next;
    }
}

static uint64_t length_of(const struct cause_search *search, struct run run)
{
    return range_length(
        range_overlap((struct range){run.start_ns, run.last->ended_ns}, search->whole));
}

/* Whether another thread may have made the condition true unseen, after the last of many wakes. It
 * could have done so during a wait that was not read, or while the woken thread had yet to run. */
static bool has_doubtful_end(struct cause_search *search, struct run run)
{
    size_t count;
    const struct wait *waits = index_waits(search->index, run.last->thread, &count);
    if (run.last == waits || run.last->began_ns == run.start_ns)
        return false;
    uint64_t over_ns = wait_over_ns(run.last), usual_ns = 0, wakes = 0;
    for (const struct wait *wait = run.last; wait-- > waits && wait->began_ns >= run.start_ns;
         search->steps_left--) {
        if (wait->wake.other.tid && wait->wake.other.tid == run.last->wake.other.tid) {
            usual_ns += wait->ended_ns - wait->began_ns;
            wakes++;
        }
    }
    return wakes && (run.may_go_on ||
                     minus(run.last->ended_ns, over_ns) > usual_ns / wakes / DOUBTFUL_SHARE);
}

/* A thread that is woken from a condition variable and waits again may have been woken for nothing,
 * or may have had one answer and want another. If others wait there too, it is the first. If it is
 * alone, only a wake that ends most of the waiting is believed. */
const struct wait *series_last(struct cause_search *search, struct series *series,
                               const struct wait *wait)
{
    const struct wait *woken = last_of_run(search, series, &series->retries, wait);
    if (futex_use_of(search, wait) != FUTEX_CONDITION)
        return woken;
    const struct wait *known = series->rechecks.last;
    const struct wait *last = last_of_run(search, series, &series->rechecks, wait);
    if (last != known)
        series->has_doubtful_end = has_doubtful_end(search, series->rechecks);
    if (series->has_doubtful_end)
        return NULL;
    if (last == woken || (woken->wake.other.tid && woken->wake.other.tid == last->wake.other.tid) ||
        futex_has_others(search, wait, (struct range){series->rechecks.start_ns, last->ended_ns}))
        return last;
    return length_of(search, series->retries) > length_of(search, series->rechecks) / 4 * 3 ? woken
                                                                                            : NULL;
}

/* The thread that was seen to hold the runtime's lock throughout the wait, as a clue; or NULL. */
static const struct clue *sole_holder(struct cause_search *search, const struct wait *wait)
{
    if (!wait->clue_count || !wait_is_on_runtime_lock(search, wait))
        return NULL;
    const struct clue *clues = index_clues(search->index, wait);
    for (uint32_t i = 0; i < wait->clue_count; i++)
        if (clues[i].other.evidence != EVIDENCE_OWNER || clues[i].thread != clues->thread)
            return NULL;
    return clues->thread ? clues : NULL;
}

/* Whether each wait in the range lasted `like`'s timeout, none was seen to be elsewhere, and the
 * thread hardly ran. */
static bool only_retried(struct cause_search *search, const struct wait *like, struct range range)
{
    uint32_t place = catalog_user_stack(search->catalog, like->stack);
    uint64_t ran_ns = 0;
    for (struct index_walk walk = index_walk(search->index, INDEX_STATES, like->thread, range);
         index_next(&walk); search->steps_left--) {
        const struct wait *wait = index_wait(search->index, &walk.at);
        ran_ns = wait ? 0 : ran_ns + (walk.at.state == THREAD_RUNNING ? walk.at.dur_ns : 0);
        if (ran_ns > LONGEST_BRIDGED_TURN_NS)
            return false;
        if (wait && (wait->is_doubtful ||
                     wait->ended_ns - wait->began_ns + ENTRY_NS < like->object.timeout_ns ||
                     (wait->stack && catalog_user_stack(search->catalog, wait->stack) != place) ||
                     (wait->object.waited_on && wait->object.waited_on != WAITED_ON_FUTEX)))
            return false;
    }
    return true;
}

static bool began_a_wait(struct cause_search *search, uint32_t thread, struct range range)
{
    for (struct index_walk walk = index_walk(search->index, INDEX_STATES, thread, range);
         index_next(&walk); search->steps_left--) {
        const struct wait *wait = index_wait(search->index, &walk.at);
        if (wait && wait->began_ns >= range.start_ns)
            return true;
    }
    return index_left_out(search->index, thread);
}

/* A thread that had got the lock meanwhile would have been woken before a timeout, and the holder
 * would have waited to get it back. */
const struct clue *series_bridge(struct cause_search *search, const struct wait *wait,
                                 const struct wait **like)
{
    size_t count;
    const struct wait *waits = index_waits(search->index, wait->thread, &count);
    if (wait->clue_count || search->info->state_tick_ns ||
        (wait->stack && !wait_is_on_runtime_lock(search, wait)))
        return NULL;
    const struct wait *before = wait, *after = wait;
    while (!before->clue_count && before > waits && wait - before < MOST_BRIDGED)
        before--;
    const struct clue *held = sole_holder(search, before);
    if (!held || !wait_timed_out(before))
        return NULL;
    while (!after->clue_count && after + 1 < waits + count && after - before < MOST_BRIDGED)
        after++;
    const struct clue *still_held = sole_holder(search, after);
    struct range between = {before->ended_ns, after->began_ns};
    if (!still_held || still_held->thread != held->thread ||
        between.start_ns < search->whole.start_ns || between.end_ns > search->whole.end_ns ||
        catalog_user_stack(search->catalog, before->stack) !=
            catalog_user_stack(search->catalog, after->stack) ||
        !only_retried(search, before, between) || began_a_wait(search, held->thread, between))
        return NULL;
    *like = after;
    return still_held;
}
