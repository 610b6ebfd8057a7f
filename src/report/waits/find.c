#include "report/find.h"
#include "report/waits/waits.h"

static int by_blocked_time(const void *left, const void *right)
{
    const struct wait_site *a = left, *b = right;
    return ORDER(b->blocked_ns, a->blocked_ns) ?: ORDER(a->stack, b->stack);
}

static void find(void *value, struct analysis *analysis)
{
    struct waits *waits = value;
    const struct totals *totals = analysis->totals;
    for (uint32_t stack = 0; stack < totals->longest_waits.count; stack++) {
        struct longest_wait longest = totals->longest_waits.items[stack];
        if (!longest.ns)
            continue;
        uint32_t user = catalog_user_stack(analysis->catalog, stack);
        struct wait_site *site = table_at(waits, user);
        struct amount amount = tallies_get(&totals->waits.stacks, stack, 0);
        site->stack = user;
        site->count += amount.count;
        site->blocked_ns += amount.ns;
        if (longest.ns > site->longest_ns) {
            site->longest_ns = longest.ns;
            site->longest_thread = longest.thread;
        }
    }
    vec_each (total, &totals->wakers)
        wakers_add(&table_at(waits, catalog_user_stack(analysis->catalog, total->stack))->wakers,
                   (struct waker_total){0, total->waker, total->count, total->blocked_ns});
    vec_each (site, waits)
        wakers_rank(&site->wakers);
    vec_sort(waits, by_blocked_time);
    waits->is_first_notable =
        waits->count && waits->items[0].blocked_ns > totals->state_ns[THREAD_RUNNING] / 100;
}

static void release(void *value)
{
    struct waits *waits = value;
    vec_each (site, waits)
        table_free(&site->wakers);
    table_free(waits);
}

const struct finder waits_finder = {sizeof(struct waits), .find = find, .free = release};
