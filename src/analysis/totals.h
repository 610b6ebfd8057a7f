/* Adds up the events of a timeline as they stream past, for reports and for profile exports alike.
 * Memory follows the variety of threads, stacks and names, and not the length of the recording.
 * All zeros is an empty one. Names and ids belong to the input's catalog. */
#pragma once

#include "analysis/slice_tables.h"
#include "analysis/timeline.h"
#include "analysis/unsampled.h"

enum measure { MEASURE_SAMPLES, MEASURE_WAITS, MEASURE_CALLS };

/* The samples of one event; or the blocked time; or the self time of traced calls. Each event has a
 * profile of its own, because their weights have different units. */
struct profile {
    enum measure measure;
    const char *event;
    bool is_timed; /* Its costs are nanoseconds. */
    struct amount total;
    uint64_t guest_samples, too_deep_samples;
    struct tallies stacks, threads;
    struct groups cgroups; /* By the address of the name, which is NULL where it is not known. */
};

/* The last two scopes add up one measure and nothing else, by stack and thread together. */
enum totals_scope {
    TOTALS_OF_EVERYTHING,
    TOTALS_OF_SAMPLES, /* Or of traced calls, if there are no samples. */
    TOTALS_OF_WAITS,
};

struct totals {
    enum totals_scope scope; /* Set this before the first event. */
    struct {
        TABLE_OF(struct profile);
    } profiles;
    struct profile waits, calls;
    struct amount sampled; /* Of all events. */
    uint64_t state_ns[THREAD_STATE_END];
    VEC(struct thread_total) threads; /* By id. A thread that never showed has id 0. */
    struct slice_table slices[SLICE_KIND_END];
    bool has_instructions;
    struct event_list marks, triggers;
    struct loss_totals losses; /* Other than CPU time that got no samples, which follows. */
    uint64_t unsampled_ns[UNSAMPLED_CAUSE_END];

    struct catalog *catalog;
    VEC(uint32_t) open_calls; /* Each thread's stack of traced calls. */
};

/* Gives a timeline of the range, for the caller to read, that feeds the totals. */
struct timeline *totals_timeline(struct totals *totals, const struct input *input,
                                 struct range range);
void totals_add(struct totals *totals, const struct event *event);

/* Call this after the last event. It works out costs, puts triggers in time order, and ranks slices
 * by their self time. */
void totals_finish(struct totals *totals);
void totals_free(struct totals *totals);

/* The profile to show when there is room for only one. The first of these that exists is taken: the
 * event that the user chose, the one that measures time, the `preferred` event (which may be NULL),
 * and the one with most samples. This and the next function give an empty profile if there is none.
 */
const struct profile *totals_main(const struct totals *totals, const char *preferred);
const struct profile *totals_profile(const struct totals *totals, enum measure measure,
                                     const char *event);

/* The `limit` longest of the triggers whose spans reach into the range, in time order. The
 * caller frees the list. */
struct event_list totals_longest_triggers(const struct totals *totals, struct range range,
                                          uint64_t fired_from_ns, size_t limit);

/* Whether any sample has a caller, or needs none. */
bool profile_has_stacks(const struct profile *profile, const struct catalog *catalog);

/* What scales costs outside a range to the range's length. It is zero if the rest of the recording
 * is too short to compare with: under a fiftieth of the range. */
double comparison_scale(uint64_t range_ns, uint64_t whole_ns);

/* Gives the range's part of one of the whole's tallies, in the unit of `whole` and with its usual
 * cost. */
struct amount comparison_amount(const struct profile *whole, const struct tally *tally,
                                const struct tallies *range, double scale);

void tallies_add(struct tallies *tallies, uint32_t stack, uint32_t thread,
                 const struct amount *more);
struct amount tallies_get(const struct tallies *tallies, uint32_t stack, uint32_t thread);

/* Merges the row with the one that has its waker. Ranking puts the most time first. */
void wakers_add(struct wakers *wakers, struct waker_total more);
void wakers_rank(struct wakers *wakers);
