#include "analysis/causes/on_cpu.h"

#include "analysis/causes/pauses.h"
#include "analysis/causes/wait_kind.h"

/* A shorter wait for a CPU is the scheduler's own latency, and has no rival worth naming. */
#define SHORTEST_CONTENTION_NS (200 * MICROSECOND)

/* Takes up to `ns` from what is left, for the cause. */
static uint32_t take(struct cause_search *search, struct cause cause, uint64_t ns,
                     uint64_t *left_ns)
{
    cause.dur_ns = MIN(ns, *left_ns);
    *left_ns -= cause.dur_ns;
    return ledger_add(&search->ledger, search->catalog, cause);
}

/* The time in the range in which the thread was ready to run. */
static uint64_t time_runnable(struct cause_search *search, uint32_t thread, struct range range)
{
    uint64_t total_ns = 0;
    for (struct index_walk walk = index_walk(search->index, INDEX_STATES, thread, range);
         index_next(&walk); search->steps_left--) {
        const struct wait *wait = index_wait(search->index, &walk.at);
        struct range state = range_of(&walk.at);
        if (wait)
            state.start_ns = MAX(state.start_ns, wait_over_ns(wait));
        total_ns += walk.at.state == THREAD_RUNNING ? 0 : range_length(state);
    }
    return total_ns;
}

/* A delay is spread evenly over the time in its window that it can have taken. The part of the
 * window that is outside the index counts as such time, so that no more is claimed than is sure. */
static uint64_t share_of_delay(struct cause_search *search, uint32_t thread,
                               const struct delay *delay, struct range range)
{
    uint64_t overlap_ns = range_length(range_overlap(delay->window, range));
    if (!overlap_ns)
        return 0;
    struct range seen = range_overlap(delay->window, search->whole);
    uint64_t open_ns =
        time_runnable(search, thread, seen) + range_length(delay->window) - range_length(seen);
    return delay->dur_ns >= open_ns
               ? overlap_ns
               : (uint64_t)((double)overlap_ns * (double)delay->dur_ns / (double)open_ns);
}

/* A delay by the process `counted`, if that is not 0, is left out. */
static void take_delays(struct cause_search *search, struct cause cause, uint32_t thread,
                        struct range range, pid_t counted, uint64_t *left_ns)
{
    const struct delays *delays = index_delays(search->index, thread);
    for (size_t i = vec_rank(delays, window.end_ns, range.start_ns);
         i < delays->count && *left_ns && search->steps_left-- > 0; i++) {
        const struct delay *delay = &delays->items[i];
        if (delay->waited_on != cause.waited_on)
            continue;
        if (delay->window.start_ns >= range.end_ns)
            break;
        if (cause.kind == CAUSE_CPU_CONTENTION)
            cause.who = party_of_clue(search->catalog, &delay->blocker);
        if (!cause.who.name || (counted && cause.who.pid == counted))
            continue;
        cause.object = delay->object;
        take(search, cause, share_of_delay(search, thread, delay, range), left_ns);
    }
}

void account_running(struct cause_search *search, uint32_t link, uint32_t thread,
                     struct range range, uint64_t left_ns)
{
    struct cause running = {CAUSE_RUNNING, .link = link, party_of(search->catalog, thread)};
    struct cause memory = running;
    memory.kind = CAUSE_MEMORY;
    uint32_t own = take(search, running, 0, &left_ns);
    range.start_ns++; /* A sample stands for the time before it. */
    for (struct index_walk walk = index_walk(search->index, INDEX_SAMPLES, thread, range);
         index_next(&walk); search->steps_left--) {
        const struct interval *sample = &walk.at;
        if (sample->name != search->event)
            continue;
        if (stack_collects_garbage(search, sample->stack)) {
            struct cause paused = running;
            paused.ending = ENDS_PAUSED;
            paused.object = catalog_text(search->catalog, GARBAGE_COLLECTION);
            ledger_sample(&search->ledger, take(search, paused, sample->dur_ns, &left_ns),
                          catalog_user_stack(search->catalog, sample->stack), sample->dur_ns);
            continue;
        }
        bool is_fault = stack_waits_on(search, sample->stack) == WAITED_ON_MEMORY;
        ledger_sample(&search->ledger,
                      is_fault ? take(search, memory, sample->dur_ns, &left_ns) : own,
                      catalog_user_stack(search->catalog, sample->stack), sample->dur_ns);
    }
    take(search, running, left_ns, &left_ns);
}

/* The recorded threads that ran on the CPU meanwhile, but for the helpers of a collection in the
 * process `collector`. */
static void take_rivals(struct cause_search *search, struct cause cause, struct range range,
                        uint32_t cpu, pid_t collector, uint64_t *left_ns)
{
    for (uint32_t rival = 1; rival < search->catalog->threads.count && search->steps_left-- > 0;
         rival++) {
        cause.who = party_of(search->catalog, rival);
        for (struct index_walk walk = index_walk(search->index, INDEX_STATES, rival, range);
             index_next(&walk); search->steps_left--)
            if (walk.at.state == THREAD_RUNNING && walk.at.cpu == cpu &&
                !(cause.who.pid == collector &&
                  helps_collection(search, rival, range_of(&walk.at))))
                take(search, cause, walk.at.dur_ns, left_ns);
    }
}

/* A collection goes on while its helpers have the collecting thread's CPU. Returns whether any
 * had. */
static bool take_helpers(struct cause_search *search, uint32_t link, uint32_t thread,
                         struct range range, uint32_t cpu, uint64_t *left_ns)
{
    uint32_t stack = search->info->state_tick_ns ? 0 : collection_around(search, thread, range);
    struct party who = party_of(search->catalog, thread);
    uint64_t helped_ns = 0;
    for (uint32_t rival = 1;
         stack && rival < search->catalog->threads.count && search->steps_left-- > 0; rival++)
        for (struct index_walk walk = index_walk(search->index, INDEX_STATES, rival, range);
             search->catalog->threads.items[rival].pid == who.pid && index_next(&walk);
             search->steps_left--)
            if (walk.at.state == THREAD_RUNNING && walk.at.cpu == cpu &&
                helps_collection(search, rival, range_of(&walk.at)))
                helped_ns += walk.at.dur_ns;
    if (!helped_ns)
        return false;
    struct cause paused = {CAUSE_STOPPED, ENDS_PAUSED, .link = link, who,
                           .object = catalog_text(search->catalog, GARBAGE_COLLECTION)};
    ledger_sample(&search->ledger, take(search, paused, helped_ns, left_ns),
                  catalog_user_stack(search->catalog, stack), helped_ns);
    return true;
}

void account_runnable(struct cause_search *search, uint32_t link, uint32_t thread,
                      struct range range, uint32_t cpu)
{
    uint64_t left_ns = range_length(range);
    struct party who = party_of(search->catalog, thread);
    take_delays(
        search,
        (struct cause){CAUSE_THROTTLED, .link = link, who, .waited_on = WAITED_ON_CPU_QUOTA},
        thread, range, 0, &left_ns);
    pid_t collector = take_helpers(search, link, thread, range, cpu, &left_ns) ? who.pid : 0;
    struct cause contention = {CAUSE_CPU_CONTENTION, .link = link, .waited_on = WAITED_ON_CPU};
    if (!search->info->watches_quotas) {
        take(search, (struct cause){CAUSE_UNKNOWN, ENDS_RUNNABLE, .link = link, who}, left_ns,
             &left_ns);
        return;
    }
    uint64_t unnamed_ns = left_ns;
    take_delays(search, contention, thread, range, collector, &left_ns);
    if (left_ns == unnamed_ns && left_ns >= SHORTEST_CONTENTION_NS && !search->info->state_tick_ns)
        take_rivals(search, contention, range, cpu, collector, &left_ns);
    take(search, contention, left_ns, &left_ns);
}
