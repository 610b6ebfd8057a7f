/* Who ended the waits at each stack. All zeros is an empty table. */
#pragma once

#include "event/catalog.h"

struct waker_total {
    uint32_t stack;
    struct waker waker;
    uint64_t count, blocked_ns;
};

struct wakes {
    struct waker_total *items;
    size_t count, capacity;
    struct map places;
};

/* Takes a blocked interval. */
void wakes_add(struct wakes *wakes, const struct event *wait);
void wakes_free(struct wakes *wakes);

/* Each makes a table that is only for wakes_at(): by stack without its kernel frames, or with all
 * of them at stack 0. */
struct wakes wakes_by_site(const struct wakes *wakes, const struct catalog *catalog);
struct wakes wakes_overall(const struct wakes *wakes);

struct waker_span {
    const struct waker_total *items;
    size_t count;
};

/* Those who ended the most blocked time come first. */
struct waker_span wakes_at(const struct wakes *wakes, uint32_t site);
