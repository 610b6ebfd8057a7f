#include "analysis/totals.h"

#include "base/units.h"
#include "event/trigger.h"

static struct amount *tally_at(struct tallies *tallies, uint32_t stack, uint32_t thread)
{
    struct tally *tally = table_at(tallies, map_pair(stack, thread));
    tally->stack = stack;
    tally->thread = thread;
    return &tally->amount;
}

void tallies_add(struct tallies *tallies, uint32_t stack, uint32_t thread,
                 const struct amount *more)
{
    amount_add(tally_at(tallies, stack, thread), more);
}

struct amount tallies_get(const struct tallies *tallies, uint32_t stack, uint32_t thread)
{
    const struct tally *tally = table_find(tallies, map_pair(stack, thread));
    return tally ? tally->amount : (struct amount){0};
}

void wakers_add(struct wakers *wakers, struct waker_total more)
{
    /* A process, and the kernel's timers and interrupts, have no tid to be told apart by. */
    uint64_t key = more.waker.tid || more.waker.pid ? (uint64_t)(more.waker.tid ?: more.waker.pid)
                                                    : (uintptr_t)more.waker.name;
    struct waker_total *total = table_at(wakers, key * 2 + evidence_ends_wait(more.waker.evidence));
    *total = (struct waker_total){total->count ? total->waker : more.waker,
                                  total->count + more.count, total->blocked_ns + more.blocked_ns};
}

static int by_blocked_time(const void *left, const void *right)
{
    const struct waker_total *a = left, *b = right;
    return ORDER(b->blocked_ns, a->blocked_ns) ?: ORDER(a->waker.tid, b->waker.tid);
}

void wakers_rank(struct wakers *wakers)
{
    vec_sort(wakers, by_blocked_time);
}

static void count_one(struct amount *amount, uint64_t weight, uint64_t ns)
{
    amount->count++;
    amount->weight += weight;
    amount->ns += ns;
}

static void add_sample(struct totals *totals, const struct event *event)
{
    const struct event_sample *sample = &event->sample;
    struct profile *profile = table_at(&totals->profiles, (uintptr_t)sample->name);
    profile->event = sample->name;
    profile->guest_samples += sample->in_guest;
    profile->too_deep_samples += event->is_too_deep;
    count_one(tally_at(&profile->stacks, event->stack, totals->scope ? event->thread : 0),
              sample->weight, sample->cpu_ns);
    if (totals->scope)
        return;
    count_one(tally_at(&profile->threads, 0, event->thread), sample->weight, sample->cpu_ns);
    struct group *cgroup = table_at(&profile->cgroups, (uintptr_t)sample->cgroup);
    cgroup->name = sample->cgroup;
    count_one(&cgroup->amount, sample->weight, sample->cpu_ns);
}

static void add_wait(struct totals *totals, const struct event *wait)
{
    count_one(tally_at(&totals->waits.stacks, wait->stack, totals->scope ? wait->thread : 0), 0,
              wait->dur_ns);
}

static void add_loss(struct totals *totals, const struct event *event)
{
    enum unsampled_cause cause = unsampled_cause_of(event);
    if (cause != UNSAMPLED_CAUSE_END) {
        totals->unsampled_ns[cause] += event->loss.cpu_ns;
        return;
    }
    struct loss_total *total = table_at(&totals->losses, (uintptr_t)event->loss.reason);
    *total = (struct loss_total){event->loss.reason, total->count + event->loss.count};
}

void totals_add(struct totals *totals, const struct event *event)
{
    struct thread_total *thread = vec_at(&totals->threads, event->thread);
    thread->thread = event->thread;
    if (event->type == EVENT_SLICE) {
        slice_tables_add(totals->slices, event);
    } else if (event->type == EVENT_STATE) {
        totals->state_ns[event->state.state] += event->dur_ns;
        thread->state_ns[event->state.state] += event->dur_ns;
        if (event->state.state == THREAD_BLOCKED)
            add_wait(totals, event);
    } else if (event->type == EVENT_SAMPLE) {
        thread->samples++;
        add_sample(totals, event);
    } else if (event->type == EVENT_INSTRUCTIONS) {
        totals->has_instructions = true;
        thread->instructions += event->instructions.count;
    } else if (event->type == EVENT_LOSS) {
        add_loss(totals, event);
    } else if (event->type == EVENT_MARK) {
        vec_push(&totals->marks, *event);
    } else if (event->type == EVENT_TRIGGER) {
        vec_push(&totals->triggers, *event);
    }
}

static void add_in_scope(void *context, const struct event *event)
{
    struct totals *totals = context;
    if (totals->scope == TOTALS_OF_EVERYTHING)
        totals_add(totals, event);
    else if (totals->scope == TOTALS_OF_SAMPLES && event->type == EVENT_SAMPLE)
        add_sample(totals, event);
    else if (totals->scope == TOTALS_OF_WAITS && event->type == EVENT_STATE &&
             event->state.state == THREAD_BLOCKED)
        add_wait(totals, event);
}

/* Gives the call's stack, or 0 if the call is not counted. */
static uint64_t open_call(void *context, const struct event *event)
{
    struct totals *totals = context;
    const struct event_slice *slice = &event->slice;
    if (totals->scope == TOTALS_OF_WAITS || totals->profiles.count || slice->kind != SLICE_CALL ||
        slice->track || !slice->function || slice->depth >= MAX_STACK_DEPTH)
        return 0;
    uint32_t *stack = vec_at(&totals->open_calls, event->thread);
    return *stack = catalog_stack(totals->catalog, *stack, slice->function);
}

static void close_call(void *context, const struct event *event, uint64_t stack)
{
    struct totals *totals = context;
    if (!stack)
        return;
    count_one(tally_at(&totals->calls.stacks, (uint32_t)stack, event->thread), 0,
              event->slice.self_ns);
    totals->open_calls.items[event->thread] = totals->catalog->stacks.items[stack].parent;
}

struct timeline *totals_timeline(struct totals *totals, const struct input *input,
                                 struct range range)
{
    struct timeline *timeline =
        timeline_new(input, range, TIMELINE_AS_FINISHED, (struct sink){add_in_scope, totals});
    totals->catalog = input->catalog;
    if (totals->scope)
        timeline_divert_tracks(
            timeline, (struct track_listener){open_call, close_call, add_in_scope, totals});
    return timeline;
}

static uint64_t cost_of(const struct profile *profile, const struct amount *amount)
{
    return profile->is_timed ? amount->ns : profile->total.weight ? amount->weight : amount->count;
}

static void finish_profile(struct profile *profile, enum measure measure, const char *event)
{
    vec_each (tally, &profile->stacks)
        amount_add(&profile->total, &tally->amount);
    profile->measure = measure;
    profile->event = event;
    profile->is_timed = measure != MEASURE_SAMPLES || profile->total.ns;
    profile->total.cost = cost_of(profile, &profile->total);
    vec_each (tally, &profile->stacks)
        tally->amount.cost = cost_of(profile, &tally->amount);
    vec_each (tally, &profile->threads)
        tally->amount.cost = cost_of(profile, &tally->amount);
    vec_each (cgroup, &profile->cgroups)
        cgroup->amount.cost = cost_of(profile, &cgroup->amount);
}

static int by_time(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return ORDER(a->time_ns, b->time_ns) ?: ORDER(trigger_key(a), trigger_key(b));
}

void totals_finish(struct totals *totals)
{
    vec_each (profile, &totals->profiles) {
        finish_profile(profile, MEASURE_SAMPLES, profile->event);
        amount_add(&totals->sampled, &profile->total);
    }
    finish_profile(&totals->waits, MEASURE_WAITS, "waits");
    finish_profile(&totals->calls, MEASURE_CALLS, "calls");
    slice_tables_rank(totals->slices);
    vec_sort(&totals->triggers, by_time);
}

static void free_profile(struct profile *profile)
{
    table_free(&profile->stacks);
    table_free(&profile->threads);
    table_free(&profile->cgroups);
}

void totals_free(struct totals *totals)
{
    vec_each (profile, &totals->profiles)
        free_profile(profile);
    table_free(&totals->profiles);
    free_profile(&totals->waits);
    free_profile(&totals->calls);
    vec_free(&totals->threads);
    slice_tables_free(totals->slices);
    vec_free(&totals->marks);
    vec_free(&totals->triggers);
    table_free(&totals->losses);
    vec_free(&totals->open_calls);
}

static const struct profile empty = {.event = ""};

const struct profile *totals_profile(const struct totals *totals, enum measure measure,
                                     const char *event)
{
    if (measure != MEASURE_SAMPLES)
        return measure == MEASURE_WAITS ? &totals->waits : &totals->calls;
    vec_each (profile, &totals->profiles)
        if (strcmp(profile->event, event) == 0)
            return profile;
    return &empty;
}

const struct profile *totals_main(const struct totals *totals, const char *preferred)
{
    if (totals->scope == TOTALS_OF_WAITS)
        return &totals->waits;
    const struct profile *largest =
        totals->calls.total.count && !totals->profiles.count ? &totals->calls : &empty;
    vec_each (profile, &totals->profiles) {
        if (profile->is_timed)
            return profile;
        if (profile->total.count > largest->total.count)
            largest = profile;
    }
    const struct profile *named = totals_profile(totals, MEASURE_SAMPLES, preferred ?: "");
    return named != &empty ? named : largest;
}

static int by_length(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return ORDER(b->dur_ns, a->dur_ns) ?: by_time(a, b);
}

static bool is_in_range(const struct event *trigger, struct range range)
{
    struct range span = trigger_span(trigger);
    return (trigger->time_ns >= range.start_ns && trigger->time_ns <= range.end_ns) ||
           (span.start_ns < range.end_ns && span.end_ns > range.start_ns);
}

struct event_list totals_longest_triggers(const struct totals *totals, struct range range,
                                          uint64_t fired_from_ns, size_t limit)
{
    struct event_list list = {0};
    vec_each (trigger, &totals->triggers)
        if (trigger->time_ns >= fired_from_ns && is_in_range(trigger, range))
            vec_push(&list, *trigger);
    vec_sort(&list, by_length);
    list.count = MIN(list.count, limit);
    vec_sort(&list, by_time);
    return list;
}

bool profile_has_stacks(const struct profile *profile, const struct catalog *catalog)
{
    vec_each (tally, &profile->stacks)
        if (tally->stack > STACK_CUT && catalog->stacks.items[tally->stack].parent != STACK_CUT)
            return true;
    return false;
}

double comparison_scale(uint64_t range_ns, uint64_t whole_ns)
{
    return whole_ns > range_ns + range_ns / 50 ? (double)range_ns / (double)(whole_ns - range_ns)
                                               : 0;
}

struct amount comparison_amount(const struct profile *whole, const struct tally *tally,
                                const struct tallies *range, double scale)
{
    struct amount amount = tallies_get(range, tally->stack, tally->thread);
    amount.cost = cost_of(whole, &amount);
    amount.usual = (double)minus(tally->amount.cost, amount.cost) * scale;
    return amount;
}
