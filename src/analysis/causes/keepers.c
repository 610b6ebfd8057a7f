#include "analysis/causes/keepers.h"

#include "analysis/causes/wait_kind.h"

/* A moment at which something is known of who has a lock. */
struct point {
    uint64_t time_ns;
    const struct clue *clue; /* NULL for a release by somebody unknown. */
    bool is_release;
    uint32_t waiter;
};

NAMED_VEC(points, struct point);

/* The points of every futex, by lock_key(). */
struct locks {
    struct intern keys;
    VEC(struct points) points;
};

static bool is_lock(enum waited_on waited_on)
{
    return waited_on == WAITED_ON_FUTEX || waited_on == WAITED_ON_FILE_LOCK;
}

/* Whether the wake says whom the wait was for. A stranger who ends a wait for a lock that has an
 * owner did so with a signal, and any thread of a child may be the last to exit. */
static bool is_wake_telling(struct cause_search *search, const struct wait *wait)
{
    const struct clue *wake = &wait->wake;
    return waker_is_program(wake->other) && !wait_was_cut_short(search, wait) &&
           !wait_has_evidence(search->index, wait, EVIDENCE_CHILD) &&
           (wake->thread || !wait_has_evidence(search->index, wait, EVIDENCE_OWNER));
}

static void add_points(struct cause_search *search, const struct wait *wait, struct points *points)
{
    bool is_woken = is_wake_telling(search, wait);
    const struct clue *client = wait_client(search, wait);
    for (uint32_t i = 0; i < wait->clue_count; i++) {
        const struct clue *clue = &index_clues(search->index, wait)[i];
        enum wait_evidence evidence = clue->other.evidence;
        /* Holding the other end is weaker evidence than having woken the thread. */
        if (evidence == EVIDENCE_PEER && (is_woken || (client && clue != client)))
            continue;
        if (!evidence_ends_wait(evidence))
            vec_push(points, (struct point){clue->time_ns, clue, false, wait->thread});
        else if (is_woken && waker_is_program(clue->other))
            vec_push(points, (struct point){clue->time_ns, clue, true, wait->thread});
    }
    if (!wait->wake.other.name && wait->ended_ns != UINT64_MAX && !wait_timed_out(wait))
        vec_push(points, (struct point){wait_over_ns(wait), NULL, true, wait->thread});
}

/* Waits whose futex is not known are taken to be on
 * the same one if they are at the same place. */
static uint32_t lock_key(struct cause_search *search, const struct wait *wait)
{
    const char *name =
        wait_is_on_runtime_lock(search, wait) ? wait_object_name(search, wait) : wait->object.name;
    pid_t pid =
        name && futex_is_shared(name) ? 0 : search->catalog->threads.items[wait->thread].pid;
    uint64_t key[] = {(uint64_t)pid, (uintptr_t)name,
                      name ? 0 : catalog_user_stack(search->catalog, wait->stack)};
    return intern_bytes(&search->locks->keys, key, sizeof key);
}

static int by_time(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    return ORDER(a->time_ns, b->time_ns) ?: ORDER(!a->clue, !b->clue) ?: ORDER(a->clue, b->clue);
}

static void gather_locks(struct cause_search *search)
{
    search->locks = must_calloc(1, sizeof *search->locks);
    for (uint32_t thread = 1; thread < search->catalog->threads.count; thread++) {
        size_t count;
        const struct wait *waits = index_waits(search->index, thread, &count);
        for (size_t i = 0; i < count; i++)
            if (wait_kind(search, &waits[i]) == WAITED_ON_FUTEX)
                add_points(search, &waits[i],
                           vec_at(&search->locks->points, lock_key(search, &waits[i])));
    }
    vec_each (points, &search->locks->points)
        vec_sort(points, by_time);
}

void locks_free(struct locks *locks)
{
    if (!locks)
        return;
    vec_each (points, &locks->points)
        vec_free(points);
    vec_free(&locks->points);
    intern_free(&locks->keys);
    free(locks);
}

static bool is_same(const struct clue *a, const struct clue *b)
{
    return a->other.tid && b->other.tid ? a->other.tid == b->other.tid
                                        : a->other.pid == b->other.pid;
}

/* If two points disagree about a lock, it changed hands unseen at some moment between them. The far
 * end of a pipe or socket has no such turns, so the later clue is just the better one. */
static const struct clue *keeper_between(const struct point *before, const struct point *after,
                                         bool takes_turns)
{
    const struct clue *held = before && !before->is_release ? before->clue : NULL;
    const struct clue *claimed = after ? after->clue : NULL;
    if (!held || !claimed)
        return held ?: claimed;
    if (is_same(held, claimed))
        return held->thread ? held : claimed;
    return takes_turns ? NULL : claimed;
}

/* Only the points within `waited` count. */
static struct keepers divide(const struct points *points, struct range waited, struct range part,
                             bool takes_turns)
{
    struct keepers keepers = {0};
    size_t next = vec_rank(points, time_ns, part.start_ns);
    for (uint64_t at_ns = part.start_ns; at_ns < part.end_ns; next++) {
        const struct point *before = next ? &points->items[next - 1] : NULL;
        const struct point *after = next < points->count ? &points->items[next] : NULL;
        before = before && before->time_ns >= waited.start_ns ? before : NULL;
        after = after && after->time_ns <= waited.end_ns ? after : NULL;
        const struct clue *clue = keeper_between(before, after, takes_turns);
        uint64_t end_ns = MIN(after ? after->time_ns : UINT64_MAX, part.end_ns);
        struct keeper *last = keepers.count ? vec_last(&keepers) : NULL;
        if (last &&
            (last->clue && clue ? last->clue->thread == clue->thread && is_same(last->clue, clue)
                                : last->clue == clue))
            last->range.end_ns = end_ns;
        else if (end_ns > at_ns)
            vec_push(&keepers, (struct keeper){{at_ns, end_ns}, clue});
        at_ns = end_ns;
    }
    return keepers;
}

static const struct points *points_of_futex(struct cause_search *search, const struct wait *wait)
{
    if (!search->locks)
        gather_locks(search);
    return vec_at(&search->locks->points, lock_key(search, wait));
}

bool futex_has_others(struct cause_search *search, const struct wait *wait, struct range range)
{
    const struct points *points = points_of_futex(search, wait);
    for (size_t i = vec_rank(points, time_ns, range.start_ns);
         i < points->count && points->items[i].time_ns <= range.end_ns; i++, search->steps_left--)
        if (points->items[i].waiter != wait->thread)
            return true;
    return false;
}

/* Nobody holds a condition variable, and those who wait on it may each want something else. So
 * another's wake counts only if that thread went on to end this wait, as in a queue for a pool. */
static struct points releases_leading_to(struct cause_search *search, const struct wait *last,
                                         uint64_t start_ns)
{
    const struct points *all = points_of_futex(search, last);
    struct points found = {0};
    uint32_t waiter = last->thread;
    for (size_t i = vec_rank(all, time_ns, last->ended_ns);
         waiter && i-- && all->items[i].time_ns > start_ns; search->steps_left--) {
        const struct point *point = &all->items[i];
        if (point->waiter != waiter || (!found.count && point->time_ns < last->began_ns))
            continue;
        vec_push(&found, *point);
        waiter = point->clue ? point->clue->thread : 0;
    }
    return found;
}

static struct keepers keepers_of_one(struct cause_search *search, const struct wait *wait,
                                     struct range part)
{
    enum waited_on kind = wait_kind(search, wait);
    struct range waited = {wait->began_ns, wait->ended_ns};
    if (kind == WAITED_ON_FUTEX)
        return divide(points_of_futex(search, wait), waited, part, true);
    struct points points = {0};
    add_points(search, wait, &points);
    vec_sort(&points, by_time);
    struct keepers keepers = divide(&points, waited, part, is_lock(kind));
    vec_free(&points);
    return keepers;
}

struct keepers keepers_find(struct cause_search *search, const struct wait *wait,
                            const struct wait *last, uint64_t first_ns, struct range part)
{
    if (futex_use_of(search, wait) == FUTEX_CONDITION) {
        struct points points = releases_leading_to(search, last, part.start_ns);
        vec_sort(&points, by_time);
        struct keepers keepers = divide(&points, RANGE_ALL, part, true);
        vec_free(&points);
        return keepers;
    }
    /* Each release of a runtime's lock wakes one of its waiters, and so is a point. A holder that
     * was seen during one wait of a series therefore counts for the others too. */
    if (wait_is_on_runtime_lock(search, wait))
        return divide(points_of_futex(search, wait), (struct range){first_ns, last->ended_ns}, part,
                      true);
    struct keepers keepers = keepers_of_one(search, wait, part);
    if (last == wait)
        return keepers;
    struct keepers later =
        keepers_of_one(search, last, (struct range){last->began_ns, last->began_ns + 1});
    vec_each (keeper, &keepers)
        keeper->clue = keeper->clue ?: later.count ? later.items[0].clue : NULL;
    vec_free(&later);
    return keepers;
}
