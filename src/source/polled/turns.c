#include "source/polled/turns.h"

#include "base/units.h"
#include "source/polled/discovery.h"

#define MANY_THREADS 16
#define LONG_SLEEP_NS (100 * MILLISECOND)
#define TURNS_PER_TICK 32
#define CROWD 256

/* A thread that has had a CPU no more often than this has done little but start. */
#define FEW_TIMESLICES 8

bool turns_are_needed(const struct map *threads)
{
    return threads->count > MANY_THREADS;
}

bool turns_are_slow(const struct turns *turns)
{
    return MAX(turns->queues[0].tids.count, turns->queues[1].tids.count) > CROWD;
}

void turns_promote(struct turns *turns, struct watched_thread *thread, uint64_t now_ns)
{
    if (!thread->is_active)
        vec_push(&turns->active, thread->tid);
    thread->is_active = true;
    thread->active_at_ns = now_ns;
}

static bool is_idle(const struct watched_thread *thread)
{
    return thread->tid != thread->pid &&
           thread->schedule.last.counters.timeslices <= FEW_TIMESLICES;
}

/* A crowd of new threads that sleep at once must not hold up the polling of the others. */
void turns_add(struct turns *turns, const struct map *threads, struct watched_thread *thread,
               uint64_t now_ns)
{
    if (threads->count > CROWD && thread->schedule.is_asleep && is_idle(thread))
        vec_push(&turns->queues[true].tids, thread->tid);
    else
        turns_promote(turns, thread, now_ns);
}

static void sort_threads(struct turns *turns, const struct map *threads, uint64_t now_ns,
                         bool (*is_urgent)(void *context, pid_t tid), void *context)
{
    turns->sorted_at_ns = now_ns;
    turns->active.count = turns->queues[0].tids.count = turns->queues[1].tids.count = 0;
    map_each (entry, threads) {
        struct watched_thread *thread = entry->pointer;
        thread->is_active = !turns_are_needed(threads) || !thread->schedule.is_asleep ||
                            minus(now_ns, thread->active_at_ns) < LONG_SLEEP_NS ||
                            is_urgent(context, thread->tid);
        struct pid_list *list =
            thread->is_active ? &turns->active : &turns->queues[is_idle(thread)].tids;
        vec_push(list, thread->tid);
    }
}

/* An id can be listed twice, if its thread was promoted or another thread has taken it over. */
static void make_due(struct turns *turns, const struct map *threads, pid_t tid, uint64_t now_ns)
{
    struct watched_thread *thread = map_pointer(threads, (uint32_t)tid);
    if (!thread || thread->due_at_ns == now_ns)
        return;
    thread->due_at_ns = now_ns;
    vec_push(&turns->due, thread);
}

void turns_next(struct turns *turns, const struct map *threads, uint64_t now_ns,
                bool (*is_urgent)(void *context, pid_t tid), void *context)
{
    if (now_ns - turns->sorted_at_ns >= LONG_SLEEP_NS)
        sort_threads(turns, threads, now_ns, is_urgent, context);
    turns->due.count = 0;
    vec_each (tid, &turns->active)
        make_due(turns, threads, *tid, now_ns);
    for (size_t i = 0; i < COUNT_OF(turns->queues); i++) {
        const struct pid_list *tids = &turns->queues[i].tids;
        for (size_t taken = 0; taken < MIN(tids->count, TURNS_PER_TICK); taken++)
            make_due(turns, threads, tids->items[turns->queues[i].next++ % tids->count], now_ns);
    }
}

void turns_free(struct turns *turns)
{
    vec_free(&turns->due);
    vec_free(&turns->active);
    for (size_t i = 0; i < COUNT_OF(turns->queues); i++)
        vec_free(&turns->queues[i].tids);
}
