#include "analysis/causes/series.h"

#include "analysis/causes/keepers.h"
#include "analysis/causes/wait_kind.h"

/* A wait that is begun again within this much running time may still be the same wait. */
#define LONGEST_RETRY_NS MILLISECOND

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

/* A thread that is woken from a condition variable and waits again may have been woken for nothing,
 * or may have had one answer and want another. If others wait there too, it is the first. If it is
 * alone, only a wake that ends most of the waiting is believed. */
const struct wait *series_last(struct cause_search *search, struct series *series,
                               const struct wait *wait)
{
    const struct wait *woken = last_of_run(search, series, &series->retries, wait);
    if (futex_use_of(search, wait) != FUTEX_CONDITION)
        return woken;
    const struct wait *last = last_of_run(search, series, &series->rechecks, wait);
    if (last == woken || (woken->wake.other.tid && woken->wake.other.tid == last->wake.other.tid) ||
        futex_has_others(search, wait, (struct range){series->rechecks.start_ns, last->ended_ns}))
        return last;
    return length_of(search, series->retries) > length_of(search, series->rechecks) / 4 * 3 ? woken
                                                                                            : NULL;
}
