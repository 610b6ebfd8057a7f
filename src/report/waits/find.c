#include "report/find.h"
#include "report/waits/waits.h"

/* A site's further objects are not told apart. */
#define MOST_OBJECTS 64

static void add_object(struct wait_site *site, struct object_total more)
{
    uint64_t key = (uintptr_t)more.object.name * 31 + (uintptr_t)more.object.syscall;
    if (site->objects.count >= MOST_OBJECTS && !table_find(&site->objects, key)) {
        more.object.name = NULL;
        key = (uintptr_t)more.object.syscall;
    }
    struct object_total *total = table_at(&site->objects, key);
    *total = (struct object_total){more.object, total->count + more.count,
                                   total->blocked_ns + more.blocked_ns};
}

static bool is_held_up(const struct event_state *wait)
{
    enum waited_on on = wait->object.waited_on;
    return on == WAITED_ON_FILE || on == WAITED_ON_FILE_LOCK || on == WAITED_ON_MEMORY ||
           on == WAITED_ON_STOPPED || wait->waker.evidence == EVIDENCE_OWNER;
}

static void add(void *value, const struct event *event)
{
    const struct event_state *wait = &event->state;
    if (wait->state != THREAD_BLOCKED)
        return;
    struct wait_site *site = table_at((struct waits *)value, event->stack);
    site->stack = event->stack;
    site->count++;
    site->blocked_ns += event->dur_ns;
    site->held_up_ns += is_held_up(wait) ? event->dur_ns : 0;
    tallies_add(&site->threads, 0, event->thread, &(struct amount){.ns = event->dur_ns});
    if (event->dur_ns > site->longest_ns) {
        site->longest_ns = event->dur_ns;
        site->longest_thread = event->thread;
    }
    if (wait->waker.name)
        wakers_add(evidence_ends_wait(wait->waker.evidence) ? &site->wakers : &site->blockers,
                   (struct waker_total){wait->waker, 1, event->dur_ns});
    if (wait->object.syscall || wait->object.waited_on)
        add_object(site, (struct object_total){wait->object, 1, event->dur_ns});
}

static void merge(struct wait_site *site, const struct wait_site *more)
{
    site->count += more->count;
    site->blocked_ns += more->blocked_ns;
    site->held_up_ns += more->held_up_ns;
    if (more->longest_ns > site->longest_ns) {
        site->longest_ns = more->longest_ns;
        site->longest_thread = more->longest_thread;
    }
    vec_each (tally, &more->threads)
        tallies_add(&site->threads, 0, tally->thread, &tally->amount);
    vec_each (total, &more->wakers)
        wakers_add(&site->wakers, *total);
    vec_each (total, &more->blockers)
        wakers_add(&site->blockers, *total);
    vec_each (total, &more->objects)
        add_object(site, *total);
}

/* A site is idle if it is an event loop's, or if its threads do little but wait there. */
static bool is_idle(const struct wait_site *site, const struct totals *totals)
{
    if (site->held_up_ns > site->blocked_ns / 2)
        return false;
    if (site->objects.count && site->objects.items[0].object.waited_on == WAITED_ON_POLL)
        return true;
    uint64_t idle_ns = 0;
    vec_each (tally, &site->threads) {
        const uint64_t *state_ns = totals->threads.items[tally->thread].state_ns;
        uint64_t life_ns =
            state_ns[THREAD_RUNNING] + state_ns[THREAD_PREEMPTED] + state_ns[THREAD_BLOCKED];
        idle_ns += tally->amount.ns >= life_ns - life_ns / 10 ? tally->amount.ns : 0;
    }
    return idle_ns > site->blocked_ns / 2;
}

static int by_blocked_time(const void *left, const void *right)
{
    const struct wait_site *a = left, *b = right;
    return ORDER(b->blocked_ns, a->blocked_ns) ?: ORDER(a->stack, b->stack);
}

static int by_object_time(const void *left, const void *right)
{
    const struct object_total *a = left, *b = right;
    return ORDER(b->blocked_ns, a->blocked_ns);
}

static void release(void *value)
{
    struct waits *waits = value;
    vec_each (site, waits) {
        table_free(&site->wakers);
        table_free(&site->blockers);
        table_free(&site->objects);
        table_free(&site->threads);
    }
    table_free(waits);
    vec_free(&waits->ranked);
}

static void rank(struct waits *waits, struct range range)
{
    uint64_t notable_ns = (range.end_ns - range.start_ns) / 1000;
    for (int wants_notable = 1; wants_notable >= 0; wants_notable--)
        vec_each (site, waits)
            if ((site->stack && !site->is_idle && site->blocked_ns > notable_ns) == wants_notable)
                vec_push(&waits->ranked, site);
}

static void find(void *value, struct analysis *analysis)
{
    struct waits *waits = value, by_kernel_stack = *waits;
    *waits = (struct waits){0};
    vec_each (more, &by_kernel_stack) {
        if (!more->longest_ns)
            continue;
        uint32_t user = catalog_user_stack(analysis->catalog, more->stack);
        struct wait_site *site = table_at(waits, user);
        site->stack = user;
        merge(site, more);
    }
    release(&by_kernel_stack);
    vec_each (site, waits) {
        wakers_rank(&site->wakers);
        wakers_rank(&site->blockers);
        vec_sort(&site->objects, by_object_time);
        site->is_idle = is_idle(site, analysis->totals);
    }
    vec_sort(waits, by_blocked_time);
    rank(waits, analysis->range);
    waits->is_first_notable = waits->count && waits->ranked.items[0]->blocked_ns >
                                                  analysis->totals->state_ns[THREAD_RUNNING] / 100;
}

const struct finder waits_finder = {sizeof(struct waits), EVENT_STATE, add, .find = find, release};
