#include "source/waits/releases/releases.h"

#include "base/units.h"
#include "source/waits/held.h"

#define MAX_HITS 256

/* How long a woken thread may have waited for a CPU. */
#define LONGEST_LAG_NS (100 * MILLISECOND)

/* The same, where the hit might have been for another waiter. */
#define USUAL_LAG_NS (10 * MILLISECOND)

/* The same, after a write that is not known to be a release. */
#define SHORT_LAG_NS (2 * MILLISECOND)

/* A timer is set a little before its thread leaves the CPU. */
#define TIMEOUT_MARGIN_NS (200 * MICROSECOND)

static void drop_first(struct releases *releases)
{
    stack_release(releases->hits.items->stack);
    vec_remove(&releases->hits, 0, 1);
}

void releases_add(struct releases *releases, const struct hit *hit)
{
    if (releases->hits.count == MAX_HITS) {
        releases->missed_ns = MAX(releases->missed_ns, releases->hits.items->time_ns);
        drop_first(releases);
    }
    size_t place = vec_rank(&releases->hits, time_ns, hit->time_ns);
    vec_push(&releases->hits, *hit);
    struct hit *hits = releases->hits.items;
    memmove(hits + place + 1, hits + place, (releases->hits.count - 1 - place) * sizeof *hits);
    hits[place] = *hit;
}

void releases_expire(struct releases *releases, uint64_t time_ns)
{
    while (releases->hits.count && releases->hits.items->time_ns + LONGEST_LAG_NS < time_ns)
        drop_first(releases);
}

/* The hits of one class, such as sure releases that are unused. */
struct candidates {
    struct hit *first, *last;
    bool has_rivals;   /* They are not all from one thread. */
    uint64_t rival_ns; /* The last from another thread than that of `last`. */
};

static void add_candidate(struct candidates *candidates, struct hit *hit)
{
    if (candidates->last && candidates->last->tid != hit->tid) {
        candidates->has_rivals = true;
        candidates->rival_ns = candidates->last->time_ns;
    }
    candidates->first = candidates->first ?: hit;
    candidates->last = hit;
}

/* A writer waits for every reader, and each of them may write the word as it leaves. */
static bool lasts_until_all_release(const struct wait *wait)
{
    return wait->futex.caller == CALLER_RWLOCK_WRITE;
}

const struct hit *releases_judge(struct releases *releases, struct survey *survey,
                                 const struct wait *wait, uint64_t end_ns)
{
    struct candidates fresh = {0}, used = {0}, unsure = {0};
    uint64_t from_ns = MAX(wait->watched_ns, minus(end_ns, LONGEST_LAG_NS));
    if (wait->timeout_ns && end_ns + TIMEOUT_MARGIN_NS >= wait->start_ns + wait->timeout_ns)
        return NULL;
    vec_each (hit, &releases->hits)
        if (hit->time_ns >= from_ns && hit->time_ns <= end_ns && hit_concerns(survey, hit, wait))
            add_candidate(!hit->is_release ? &unsure : hit->is_used ? &used : &fresh, hit);

    struct hit *chosen = NULL;
    bool saw_all = releases->missed_ns < from_ns;
    if (fresh.first && lasts_until_all_release(wait))
        chosen = fresh.last->time_ns - fresh.rival_ns > SHORT_LAG_NS && saw_all ? fresh.last : NULL;
    else if (fresh.first && !fresh.has_rivals)
        chosen = (!wait->has_fellows && saw_all) || end_ns - fresh.last->time_ns <= USUAL_LAG_NS
                     ? fresh.last
                     : NULL;
    else if (fresh.first) /* With nobody else to wake, the first one did it. */
        chosen = !wait->has_fellows && saw_all && end_ns - fresh.first->time_ns <= USUAL_LAG_NS
                     ? fresh.first
                     : NULL;
    else if (used.first) /* One release can wake many. */
        chosen = !used.has_rivals && end_ns - used.last->time_ns <= USUAL_LAG_NS ? used.last : NULL;
    else if (unsure.first && !unsure.has_rivals && saw_all && wait->is_watched_everywhere &&
             end_ns - unsure.last->time_ns <= SHORT_LAG_NS)
        chosen = unsure.last; /* Somebody released it, and nobody else touched it. */
    if (chosen)
        chosen->is_used = true;
    return chosen;
}

const struct hit *releases_fault(const struct releases *releases, pid_t tid, uint64_t end_ns,
                                 uint64_t lag_ns)
{
    vec_each (hit, &releases->hits)
        if (probe_is_for_faults(hit->kind) && hit->tid == tid && hit->time_ns - end_ns <= lag_ns)
            return hit;
    return NULL;
}

void releases_free(struct releases *releases)
{
    vec_each (hit, &releases->hits)
        stack_release(hit->stack);
    vec_free(&releases->hits);
}
