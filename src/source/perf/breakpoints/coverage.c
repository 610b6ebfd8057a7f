#include "source/perf/breakpoints/coverage.h"

#include <errno.h>

#include "base/units.h"
#include "source/perf/breakpoints/one_shot.h"

/* Each takes two locked pages, and a descriptor for each site. */
#define MOST_ONE_SHOTS 256

/* A thread gets this many in the trigger's limit. So that setting them cannot swamp the recorder,
 * it also waits this long for each thread that needs one. */
#define ONE_SHOTS_PER_LIMIT 8
#define REST_PER_THREAD_NS (500 * MICROSECOND)

/* Switching on waits this long past the limit, at most, for a slow span to end. */
#define LONGEST_PUT_OFF_NS (2 * SECOND)

#define NOT_COVERED UINT64_MAX

struct covered_thread {
    size_t trigger;
    pid_t pid, tid;
    bool has_hit, is_off_cpu;
    uint64_t covered_since_ns; /* By a breakpoint of either kind; or NOT_COVERED. */
    uint64_t checked_ns;       /* The listener knows of all that was missed up to here. */
    bool wants_one_shot;       /* It has run while it was not covered. */
    struct one_shot shot;
    uint64_t shot_tried_ns;
};

struct one_shot_hit {
    uint64_t key, address, time_ns;
};

static uint64_t thread_key(size_t trigger, pid_t tid)
{
    return map_pair((uint32_t)trigger, (uint32_t)tid);
}

static const struct function_trigger *state_of(const struct coverage *coverage, size_t trigger)
{
    return &coverage->breakpoints->triggers[trigger];
}

/* A Go span belongs to a goroutine, and no thread's breakpoint can follow that. */
static bool is_covered_site(const struct site *site, size_t trigger)
{
    return site->trigger == trigger && !site->is_in_go && site_is_armed(site);
}

/* Counts them, and adds them to `found` unless that is NULL. */
static size_t find_sites(const struct coverage *coverage, size_t trigger, pid_t pid,
                         struct site_list *found)
{
    const struct site_list *sites = breakpoints_in(coverage->breakpoints, pid);
    size_t count = 0;
    for (size_t i = 0; sites && i < sites->count; i++) {
        count += is_covered_site(sites->items[i], trigger);
        if (found && is_covered_site(sites->items[i], trigger))
            vec_push(found, sites->items[i]);
    }
    return count;
}

static struct covered_thread *thread_for(struct coverage *coverage, size_t trigger,
                                         const struct task *task)
{
    struct covered_thread *thread =
        map_object(&coverage->threads, thread_key(trigger, task->tid), sizeof *thread);
    const struct function_trigger *state = state_of(coverage, trigger);
    if (!thread->tid)
        *thread = (struct covered_thread){
            trigger,
            task->process->pid,
            task->tid,
            .is_off_cpu = state_is_wait(task->state) && task->since_ns <= coverage->ticked_ns,
            .covered_since_ns = state->is_off ? NOT_COVERED : state->on_since_ns,
            .checked_ns = coverage->ticked_ns};
    return thread;
}

static void clear_one_shot(struct coverage *coverage, struct covered_thread *thread)
{
    if (!thread->shot.since_ns)
        return;
    coverage->one_shot_count--;
    one_shot_clear(&thread->shot);
}

static void uncover(struct coverage *coverage, struct covered_thread *thread)
{
    clear_one_shot(coverage, thread);
    thread->covered_since_ns = NOT_COVERED;
}

void coverage_free(struct coverage *coverage)
{
    map_each (entry, &coverage->threads)
        clear_one_shot(coverage, entry->pointer);
    map_free_objects(&coverage->threads);
    vec_free(&coverage->hits);
}

static void check(const struct coverage *coverage, struct covered_thread *thread, uint64_t time_ns)
{
    if (time_ns <= thread->checked_ns)
        return;
    uint64_t since_ns = MAX(thread->covered_since_ns, coverage->breakpoints->blind_until_ns);
    if (!thread->is_off_cpu && since_ns > thread->checked_ns) {
        thread->wants_one_shot = true;
        coverage->listener.missed(coverage->listener.context, thread->trigger, thread->pid,
                                  thread->tid, MIN(since_ns, time_ns));
    }
    thread->checked_ns = time_ns;
}

/* Any thread of the process may have ended a frame meanwhile. */
static void check_for_hit(const struct coverage *coverage, struct covered_thread *thread,
                          const struct site *site, uint64_t time_ns)
{
    thread->has_hit = true;
    thread->is_off_cpu = false;
    check(coverage, thread, time_ns);
    const struct function_trigger *state = state_of(coverage, thread->trigger);
    uint64_t changed_ns = MAX(state->on_since_ns, coverage->breakpoints->blind_until_ns);
    if (site->role != SITE_SWAP || (!state->is_off && changed_ns <= coverage->ticked_ns))
        return;
    map_each (entry, &coverage->threads) {
        struct covered_thread *other = entry->pointer;
        if (other->trigger == thread->trigger && other->pid == thread->pid)
            check(coverage, other, time_ns);
    }
}

/* The real breakpoints report a hit that came before they were switched off. */
static void take_one_shot_hit(struct coverage *coverage, struct one_shot_hit hit)
{
    struct covered_thread *thread = map_pointer(&coverage->threads, hit.key);
    if (!thread)
        return;
    const struct task *task = tasks_find(coverage->breakpoints->tasks, thread->tid);
    struct site *site =
        breakpoints_site_at(coverage->breakpoints, thread->pid, thread->trigger, hit.address);
    if (task && site && hit.time_ns >= state_of(coverage, thread->trigger)->on_since_ns) {
        check_for_hit(coverage, thread, site, hit.time_ns);
        coverage->listener.one_shot_hit(coverage->listener.context, task, site, hit.time_ns);
    }
    uncover(coverage, thread);
}

static void take_one_shot_hits(struct coverage *coverage, uint64_t until_ns)
{
    while (coverage->hits.count && vec_last(&coverage->hits)->time_ns <= until_ns)
        take_one_shot_hit(coverage, coverage->hits.items[--coverage->hits.count]);
}

static int latest_first(const void *a, const void *b)
{
    return ORDER(((const struct one_shot_hit *)b)->time_ns,
                 ((const struct one_shot_hit *)a)->time_ns);
}

void coverage_prepare(struct coverage *coverage, uint64_t now_ns)
{
    coverage->hits.count = 0;
    if (!coverage->one_shot_count)
        return;
    map_each (entry, &coverage->threads) {
        struct covered_thread *thread = entry->pointer;
        struct one_shot_hit hit = {.key = entry->key};
        if (one_shot_read(&thread->shot, coverage->breakpoints, &hit.address, &hit.time_ns) &&
            hit.time_ns <= now_ns)
            vec_push(&coverage->hits, hit);
    }
    vec_sort(&coverage->hits, latest_first);
}

bool coverage_admit(struct coverage *coverage, const struct task *task, const struct site *site,
                    uint64_t time_ns)
{
    take_one_shot_hits(coverage, time_ns);
    struct covered_thread *thread = thread_for(coverage, site->trigger, task);
    check_for_hit(coverage, thread, site, time_ns);
    return time_ns >= MAX(thread->covered_since_ns, coverage->breakpoints->blind_until_ns);
}

void coverage_observe(struct coverage *coverage, const struct event *event)
{
    take_one_shot_hits(coverage, event->time_ns);
    if (event->type != EVENT_STATE || !coverage->threads.count)
        return;
    for (size_t i = 0; i < coverage->breakpoints->config->triggers.count; i++) {
        struct covered_thread *thread = map_pointer(&coverage->threads, thread_key(i, event->tid));
        if (!thread)
            continue;
        check(coverage, thread, event->time_ns);
        thread->is_off_cpu = state_is_wait(event->state.state);
    }
}

void coverage_follow(struct coverage *coverage, const struct task_change *change)
{
    if (change->kind != TASK_EXEC && change->kind != TASK_ENDED)
        return;
    take_one_shot_hits(coverage, change->time_ns);
    for (size_t i = 0; i < coverage->breakpoints->config->triggers.count; i++) {
        uint64_t key = thread_key(i, change->task->tid);
        struct covered_thread *thread = map_pointer(&coverage->threads, key);
        if (!thread)
            continue;
        check(coverage, thread, change->time_ns);
        clear_one_shot(coverage, thread);
        map_remove(&coverage->threads, key);
        free(thread);
    }
}

void coverage_tick(struct coverage *coverage, uint64_t now_ns)
{
    take_one_shot_hits(coverage, now_ns);
    map_each (entry, &coverage->threads) {
        struct covered_thread *thread = entry->pointer;
        /* A library has brought another site, or taken one away. */
        if (thread->shot.since_ns && thread->shot.events.events.count !=
                                         find_sites(coverage, thread->trigger, thread->pid, NULL))
            uncover(coverage, thread);
        check(coverage, thread, now_ns);
        const struct task *task = tasks_find(coverage->breakpoints->tasks, thread->tid);
        thread->is_off_cpu = task && state_is_wait(task->state);
    }
    coverage->ticked_ns = now_ns;
}

/* Breakpoints that are off keep their debug registers, so they may have to be closed. */
static bool set_one_shot(struct coverage *coverage, struct covered_thread *thread)
{
    struct breakpoints *breakpoints = coverage->breakpoints;
    struct site_list sites = {0};
    errno = ENOMEM;
    bool is_set = coverage->one_shot_count < MOST_ONE_SHOTS &&
                  find_sites(coverage, thread->trigger, thread->pid, &sites) &&
                  one_shot_set(&thread->shot, breakpoints, thread->tid, &sites);
    if (!is_set && errno == ENOSPC && state_of(coverage, thread->trigger)->is_off) {
        breakpoints_close_for_now(breakpoints, thread->trigger, &sites);
        is_set = one_shot_set(&thread->shot, breakpoints, thread->tid, &sites);
    }
    if (!is_set && errno != ESRCH && sites.count && state_of(coverage, thread->trigger)->is_off)
        source_note(breakpoints->host,
                    "while it is backed off, %s may miss slow spans in some threads: %m",
                    trigger_shown_name(&breakpoints->config->triggers.items[thread->trigger]));
    vec_free(&sites);
    coverage->one_shot_count += is_set;
    return is_set;
}

static void add_threads(struct coverage *coverage, size_t trigger)
{
    map_each (entry, &coverage->breakpoints->tasks->threads) {
        const struct task *task = entry->pointer;
        if (!task->is_ignored && find_sites(coverage, trigger, task->process->pid, NULL))
            thread_for(coverage, trigger, task);
    }
}

/* The one-shots come first, so that a span that is under way stays whole. */
static void switch_off(struct coverage *coverage, size_t trigger)
{
    add_threads(coverage, trigger);
    map_each (entry, &coverage->threads) {
        struct covered_thread *thread = entry->pointer;
        if (thread->trigger != trigger)
            continue;
        thread->wants_one_shot = thread->has_hit || !thread->is_off_cpu;
        thread->shot_tried_ns = 0;
        if (!thread->has_hit || !set_one_shot(coverage, thread))
            thread->covered_since_ns = NOT_COVERED;
    }
    breakpoints_switch(coverage->breakpoints, trigger, false);
}

/* The recorder may go to sleep once a thread blocks, so that one does not wait for its turn. */
static void renew_one_shots(struct coverage *coverage, size_t trigger)
{
    uint64_t now_ns = coverage->ticked_ns, wanting_count = 0;
    uint64_t rest_ns =
        MAX(triggers_limit_ns(coverage->breakpoints->host->triggers, trigger) / ONE_SHOTS_PER_LIMIT,
            coverage->rest_ns[trigger]);
    add_threads(coverage, trigger);
    map_each (entry, &coverage->threads) {
        struct covered_thread *thread = entry->pointer;
        const struct task *task = tasks_find(coverage->breakpoints->tasks, thread->tid);
        if (thread->trigger != trigger || !task || thread->shot.since_ns || !thread->wants_one_shot)
            continue;
        wanting_count++;
        bool is_asleep =
            task->state == THREAD_BLOCKED && minus(now_ns, task->since_ns) >= MILLISECOND;
        if (thread->shot_tried_ns && now_ns - thread->shot_tried_ns < rest_ns && !is_asleep)
            continue;
        thread->shot_tried_ns = now_ns;
        thread->wants_one_shot = false;
        if (set_one_shot(coverage, thread))
            thread->covered_since_ns = thread->shot.since_ns;
    }
    coverage->rest_ns[trigger] = wanting_count * REST_PER_THREAD_NS;
}

/* Whether a thread that is at work has stopped hitting, as it would in a slow span. */
static bool may_be_in_slow_span(const struct coverage *coverage, size_t trigger, uint64_t limit_ns)
{
    map_each (entry, &coverage->threads) {
        const struct covered_thread *thread = entry->pointer;
        const struct task *task = tasks_find(coverage->breakpoints->tasks, thread->tid);
        if (thread->trigger == trigger && thread->has_hit && thread->shot.since_ns && task &&
            (task->state != THREAD_BLOCKED ||
             minus(coverage->ticked_ns, task->since_ns) < limit_ns))
            return true;
    }
    return false;
}

/* If the real breakpoints must be opened again, there is a moment with neither kind. */
static void switch_on(struct coverage *coverage, size_t trigger)
{
    const struct function_trigger *state = state_of(coverage, trigger);
    if (state->is_closed) {
        uint64_t limit_ns = triggers_limit_ns(coverage->breakpoints->host->triggers, trigger);
        uint64_t *since_ns = &coverage->put_off_since_ns[trigger];
        *since_ns = *since_ns ?: coverage->ticked_ns;
        if (minus(coverage->ticked_ns, *since_ns + LONGEST_PUT_OFF_NS) < limit_ns &&
            may_be_in_slow_span(coverage, trigger, limit_ns))
            return;
        *since_ns = 0;
        map_each (entry, &coverage->threads)
            if (((struct covered_thread *)entry->pointer)->trigger == trigger)
                uncover(coverage, entry->pointer);
    }
    breakpoints_switch(coverage->breakpoints, trigger, true);
    if (state->is_off)
        return;
    map_each (entry, &coverage->threads) {
        struct covered_thread *thread = entry->pointer;
        uint64_t address, hit_ns = UINT64_MAX;
        if (thread->trigger != trigger)
            continue;
        one_shot_read(&thread->shot, coverage->breakpoints, &address, &hit_ns);
        if (!thread->shot.since_ns || hit_ns < state->on_since_ns)
            thread->covered_since_ns = state->on_since_ns;
        clear_one_shot(coverage, thread);
    }
}

void coverage_switch(struct coverage *coverage, size_t trigger, bool on)
{
    if (on == state_of(coverage, trigger)->is_off)
        (on ? switch_on : switch_off)(coverage, trigger);
    if (state_of(coverage, trigger)->is_off)
        renew_one_shots(coverage, trigger);
}

bool coverage_has_one_shot(const struct coverage *coverage, size_t trigger, pid_t tid)
{
    const struct covered_thread *thread = map_pointer(&coverage->threads, thread_key(trigger, tid));
    return thread && thread->shot.since_ns;
}
