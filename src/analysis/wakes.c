#include "analysis/wakes.h"

static void add(struct wakes *wakes, struct waker_total more)
{
    uint64_t key = (uint64_t)more.stack << 32 | (uint32_t)more.waker.tid;
    size_t place = map_number(&wakes->places, key);
    if (place) {
        wakes->items[place - 1].count += more.count;
        wakes->items[place - 1].blocked_ns += more.blocked_ns;
    } else {
        vec_push(wakes, more);
        map_set_number(&wakes->places, key, wakes->count);
    }
}

void wakes_add(struct wakes *wakes, const struct event *wait)
{
    if (wait->state.waker.name)
        add(wakes, (struct waker_total){wait->stack, wait->state.waker, 1, wait->dur_ns});
}

void wakes_free(struct wakes *wakes)
{
    vec_free(wakes);
    map_free(&wakes->places);
}

static int by_site_then_time(const void *left, const void *right)
{
    const struct waker_total *a = left, *b = right;
    return ORDER(a->stack, b->stack) ?: ORDER(b->blocked_ns, a->blocked_ns) ?: ORDER(a->waker.tid, b->waker.tid);
}

static struct wakes merge(const struct wakes *wakes, const struct catalog *catalog)
{
    struct wakes merged = {0};
    vec_each (total, wakes) {
        struct waker_total moved = *total;
        moved.stack = catalog ? catalog_user_stack(catalog, total->stack) : 0;
        add(&merged, moved);
    }
    map_free(&merged.places);
    vec_sort(&merged, by_site_then_time);
    return merged;
}

struct wakes wakes_by_site(const struct wakes *wakes, const struct catalog *catalog)
{
    return merge(wakes, catalog);
}

struct wakes wakes_overall(const struct wakes *wakes)
{
    return merge(wakes, NULL);
}

struct waker_span wakes_at(const struct wakes *wakes, uint32_t site)
{
    size_t first = site ? vec_rank(wakes, stack, site - 1) : 0;
    size_t count = vec_rank(wakes, stack, site) - first;
    return (struct waker_span){count ? &wakes->items[first] : NULL, count};
}
