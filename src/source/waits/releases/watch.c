#include "source/waits/releases/watch.h"

#include "source/perf/rings/spare.h"
#include "source/waits/blockers/thread_ids.h"
#include "source/waits/objects/objects.h"
#include "source/waits/releases/releases.h"
#include "source/waits/releases/watchpoints.h"

#define MAX_THREADS 48
#define MAX_PLACED 32

/* How far apart the waits of one chain are expected to begin. */
#define CHAIN_SPREAD_NS (20 * MILLISECOND)

/* A wait that has nothing to do with a trigger is watched only between these ages. */
#define YOUNGEST_IDLE_NS (4 * MILLISECOND)
#define OLDEST_IDLE_NS SECOND

/* A ring is kept this long after its last probe, since a long wait seldom comes alone. */
#define RING_KEPT_NS SECOND

/* Locked memory that is left for the breakpoints of triggers: enough for some 64 threads. */
#define SPARE_LOCKED_SIZE (512 * KIB)

/* New threads and mappings are noticed this often. */
#define REPLAN_NS (50 * MILLISECOND)

/* What probes cost the target in a virtual machine, where the debug registers trap. */
#define HIT_COST_NS (10 * MICROSECOND)
#define SWITCH_COST_NS (4 * MICROSECOND)

/* How soon after a wait its fault must be finished. If the wait was not read, that must leave no
 * time for the fault to have had another wait of its own. */
#define FAULT_LAG_NS (2 * MILLISECOND)
#define UNREAD_FAULT_LAG_NS (60 * MICROSECOND)

struct watched_thread {
    struct watchpoints *watchpoints; /* NULL until it has a probe, or if it can have none. */
    struct probe probes[MAX_PROBES];
    size_t count;
    uint64_t used_ns, faulted_ns;
    uint64_t pid_namespace; /* Read as it gets a probe, since a waker often exits at once. */
    uint64_t awaited_ns;    /* When the probe for a minor fault was last made ready. */
};

static bool expects_faults(const struct watched_thread *thread, uint64_t now_ns)
{
    return thread->faulted_ns && minus(now_ns, thread->faulted_ns) < RING_KEPT_NS;
}

struct candidate {
    struct wait *wait;
    uint64_t distance_ns;
    struct probe_choice choice;
    bool is_placed;
};

struct watch {
    struct survey *survey;
    struct budget *budget;
    struct followed *followed;
    size_t stack_size;
    bool sets_breakpoints;
    bool leaves_spare;
    struct ring spare; /* Held while rings are being made. */

    struct map threads; /* By tid: a struct watched_thread. */
    struct releases releases;
    enum urgency urgency; /* That of the present plan. */
    uint64_t plan_key, planned_ns;
    uint64_t state_ns; /* The time of the last change of state. */

    VEC(struct candidate) candidates;
    VEC(const struct task *) tasks;
    struct frame_list frames;
};

struct watch *watch_new(struct survey *survey, struct budget *budget, struct followed *followed,
                        size_t stack_size, bool sets_breakpoints)
{
    struct watch *watch = must_calloc(1, sizeof *watch);
    *watch =
        (struct watch){survey, budget, followed, stack_size, .sets_breakpoints = sets_breakpoints};
    return watch;
}

static void drop_thread(struct watch *watch, pid_t tid)
{
    struct watched_thread *thread = map_pointer(&watch->threads, (uint32_t)tid);
    if (thread->watchpoints)
        watchpoints_free(thread->watchpoints);
    free(thread);
    map_remove(&watch->threads, (uint32_t)tid);
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    map_each (entry, &watch->threads)
        if (((struct watched_thread *)entry->pointer)->watchpoints)
            watchpoints_free(((struct watched_thread *)entry->pointer)->watchpoints);
    map_free_objects(&watch->threads);
    releases_free(&watch->releases);
    vec_free(&watch->candidates);
    vec_free(&watch->tasks);
    vec_free(&watch->frames);
    free(watch);
}

/* --- Reading hits. --- */

static bool concerns_any(const struct watch *watch, const struct hit *hit)
{
    vec_each (wait, &watch->followed->list)
        if ((*wait)->watched_ns && hit_concerns(watch->survey, hit, *wait))
            return true;
    return probe_is_for_faults(hit->kind);
}

static void take_hit(void *context, struct hit *hit, const struct regs *regs,
                     const struct stack_copy *copy)
{
    struct watch *watch = context;
    const struct task *task = tasks_find(watch->survey->tasks, hit->tid);
    struct watched_thread *thread = map_pointer(&watch->threads, (uint32_t)hit->tid);
    budget_spend(watch->budget, watch->urgency, HIT_COST_NS);
    if (!thread)
        return;
    hit->pid_namespace = thread->pid_namespace;
    if (!task || (hit->kind != PROBE_WORD && !hit_resolve(hit, NULL)) || !concerns_any(watch, hit))
        return;
    if (watch->survey->clock != CLOCK_MONOTONIC)
        hit->time_ns =
            clock_to_other(clock_correlate(CLOCK_MONOTONIC, watch->survey->clock), hit->time_ns);
    struct stack_capture capture = {
        .arch = ARCH_NATIVE, .tid = hit->tid, .regs = regs, .copy = copy, .time_ns = hit->time_ns};
    struct raw_stack stack = stack_walk(&task->process->code, &capture, &watch->frames);
    if (hit->kind == PROBE_WORD && !hit_resolve(hit, &stack))
        return;
    if (hit->kind == PROBE_MAJOR_FAULT)
        thread->faulted_ns = watch->survey->now_ns;
    memcpy(hit->name, task->name, sizeof hit->name);
    hit->stack = watch->stack_size && stack.depth ? stack_retain(&stack) : NULL;
    releases_add(&watch->releases, hit);
}

static void read_thread(struct watch *watch, const struct watched_thread *thread)
{
    if (thread->watchpoints && !watchpoints_read(thread->watchpoints, take_hit, watch))
        watch->releases.missed_ns = clock_now_ns(watch->survey->clock);
}

static void read_hits(struct watch *watch)
{
    map_each (entry, &watch->threads)
        read_thread(watch, entry->pointer);
}

static void send_fault(struct watch *watch, const struct watched_thread *thread,
                       const struct event *state, bool was_read, struct sink sink)
{
    const struct hit *hit = releases_fault(&watch->releases, state->tid, state->time_ns,
                                           was_read ? FAULT_LAG_NS : UNREAD_FAULT_LAG_NS);
    /* A minor fault is this wait's only if the probe was ready before the wait was over. */
    if (!hit || (was_read ? thread->awaited_ns > state->time_ns : hit->kind == PROBE_MINOR_FAULT))
        return;
    const struct file_mapping *mapping = survey_mapping(
        watch->survey, state->pid, state->tid, hit->address, minus(hit->time_ns, REPLAN_NS));
    struct event event = {EVENT_WAIT_OBJECT, .pid = state->pid, .tid = state->tid,
                          .time_ns = state->time_ns, .cpu = state->cpu};
    event.object =
        (struct wait_object){.name = mapping ? mapping->path : NULL, .waited_on = WAITED_ON_FILE};
    sink_send(sink, &event);
    event.type = EVENT_WAIT_STACK;
    event.raw_stack = hit->stack;
    if (hit->stack && watch->sets_breakpoints && !was_read)
        sink_send(sink, &event);
}

static uint64_t send_wake(struct watch *watch, const struct event *state, const struct wait *wait,
                          struct sink sink)
{
    const struct hit *hit = releases_judge(&watch->releases, watch->survey, wait, state->time_ns);
    if (!hit)
        return UINT64_MAX;
    struct event event = {EVENT_WAKE,        .pid = wait->pid,
                          .tid = wait->tid,  .time_ns = state->time_ns,
                          .cpu = state->cpu, .raw_stack = hit->stack};
    event.wake.waker =
        (struct waker){hit->name, hit->tid, hit->pid,
                       hit->kind == PROBE_WORD ? EVIDENCE_WATCHPOINT : EVIDENCE_BREAKPOINT};
    event.wake.lead_ns = state->time_ns - hit->time_ns;
    sink_send(sink, &event);
    return hit->time_ns;
}

uint64_t watch_state(struct watch *watch, const struct event *state, const struct wait *ended,
                     bool is_brief_and_unread, struct sink sink)
{
    uint64_t released_ns = UINT64_MAX;
    watch->state_ns = state->time_ns;
    const struct watched_thread *thread = map_pointer(&watch->threads, (uint32_t)state->tid);
    bool is_running = state->state.state == THREAD_RUNNING,
         was_fault = ended && wait_is_fault(ended);
    if (is_running && ended && ended->watched_ns) {
        read_hits(watch);
        released_ns = send_wake(watch, state, ended, sink);
    } else if (is_running && thread && expects_faults(thread, state->time_ns) &&
               (was_fault || is_brief_and_unread)) {
        read_thread(watch, thread);
        send_fault(watch, thread, state, was_fault, sink);
    }
    if (thread && thread->count && is_running)
        budget_spend(watch->budget, watch->urgency, SWITCH_COST_NS);
    if (thread && state->state.state == THREAD_GONE) {
        read_thread(watch, thread);
        drop_thread(watch, state->tid);
    }
    return released_ns;
}

void watch_yield(struct watch *watch, pid_t pid)
{
    map_each (entry, &watch->threads) {
        struct watched_thread *thread = entry->pointer;
        const struct task *task = tasks_find(watch->survey->tasks, (pid_t)entry->key);
        if (!thread->watchpoints || !thread->count || !task || task->process->pid != pid)
            continue;
        read_thread(watch, thread);
        watchpoints_set(thread->watchpoints, NULL, thread->count = 0);
        watch->releases.missed_ns = clock_now_ns(watch->survey->clock) + REPLAN_NS;
        watch->planned_ns = 0;
    }
}

/* --- Planning. --- */

static bool wants_probes(const struct watch *watch, const struct wait *wait)
{
    uint64_t age_ns = minus(watch->survey->now_ns, wait->start_ns);
    if (blocker_is_sure(wait->blocker) || wait->needs_search ||
        wait->waited_on == WAITED_ON_CHILD || wait_is_fault(wait))
        return false;
    /* If all that leads from the trigger is known, the other waits do not matter. They must leave
     * enough to keep the trigger's own wait watched, however long it lasts. */
    if (watch->urgency && !wait->urgency)
        return watch->followed->has_open_end && age_ns >= SHORTEST_URGENT_NS &&
               budget_allows(watch->budget, URGENCY_IN_SPAN);
    return watch->urgency ? age_ns >= SHORTEST_URGENT_NS
                          : age_ns >= YOUNGEST_IDLE_NS && age_ns <= OLDEST_IDLE_NS;
}

static int by_importance(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return ORDER(b->wait->urgency, a->wait->urgency) ?: ORDER(a->distance_ns, b->distance_ns);
}

/* The waits of one chain tend to begin together. With no trigger, the newest come first. Returns a
 * hash of the list. */
static uint64_t list_candidates(struct watch *watch, enum urgency least)
{
    const struct wait *foremost = watch->followed->foremost;
    uint64_t anchor_ns = foremost ? foremost->start_ns : watch->survey->now_ns, key = 0;
    watch->candidates.count = 0;
    if (!watch->sets_breakpoints || watch->urgency < least ||
        !budget_allows(watch->budget, watch->urgency))
        return 0;
    vec_each (item, &watch->followed->list) {
        struct wait *wait = *item;
        if (!wants_probes(watch, wait))
            continue;
        vec_push(&watch->candidates,
                 (struct candidate){wait, .distance_ns = MAX(anchor_ns, wait->start_ns) -
                                                         MIN(anchor_ns, wait->start_ns)});
        key = (key + wait->serial * URGENCY_END + wait->urgency) * 0x9e3779b97f4a7c15u;
    }
    vec_sort(&watch->candidates, by_importance);
    return key;
}

/* Then the two functions that signal cover a chain of any length. Young waits are no part of it. */
static bool are_all_conditions(const struct watch *watch)
{
    uint64_t now_ns = watch->survey->now_ns;
    uint64_t age_ns = minus(now_ns, watch->candidates.items->wait->start_ns);
    size_t count = 0;
    vec_each (candidate, &watch->candidates) {
        const struct wait *wait = candidate->wait;
        if (candidate->distance_ns > MAX(age_ns, CHAIN_SPREAD_NS) ||
            minus(now_ns, wait->start_ns) < age_ns / 2)
            continue;
        if (wait->futex.caller != CALLER_CONDITION)
            return false;
        count++;
    }
    return count > 2;
}

/* Words are more exact, but waits of one type can share the breakpoint on a function. */
static void choose_probes(struct watch *watch, size_t registers)
{
    vec_each (candidate, &watch->candidates) {
        struct wait *wait = candidate->wait;
        size_t alike = 0;
        vec_each (other, &watch->followed->list) {
            if (*other == wait || (*other)->waited_on != wait->waited_on)
                continue;
            alike += (*other)->futex.caller == wait->futex.caller && !(*other)->blocker.tid;
            wait->has_fellows |= strcmp((*other)->name, wait->name) == 0 &&
                                 ((*other)->pid == wait->pid || wait->waited_on != WAITED_ON_POLL);
        }
        /* Unlocks and signals are common, so a breakpoint on them may be off when it matters. */
        bool is_first = candidate == watch->candidates.items && !are_all_conditions(watch);
        bool must_share =
            watch->candidates.count > registers &&
            (wait->futex.caller == CALLER_SEMAPHORE ? alike > 0 : !is_first && alike > 1);
        candidate->choice = probes_for(watch->survey, wait, must_share);
    }
}

static uint64_t recency(const struct task *task)
{
    return task->state == THREAD_BLOCKED ? task->since_ns : UINT64_MAX;
}

static bool may_release_any(const struct watch *watch, const struct task *task)
{
    vec_first (candidate, &watch->candidates, 2 * DEBUG_REGISTERS) {
        const struct wait *wait = candidate->wait;
        pid_t pid = wait->waited_on == WAITED_ON_FUTEX && !wait->futex.is_shared
                        ? wait->pid
                        : wait->blocker.pid;
        if (candidate->choice.kinds[0] && (!pid || pid == task->process->pid))
            return true;
    }
    return false;
}

/* Keeps the threads that ran most lately. Returns whether that is all of them. */
static bool list_threads(struct watch *watch)
{
    size_t total = 0, oldest = 0;
    watch->tasks.count = 0;
    if (!watch->candidates.count)
        return true;
    map_each (entry, &watch->survey->tasks->threads) {
        const struct task *task = entry->pointer;
        if (task->is_ignored || !task->process->code.space.count || !may_release_any(watch, task))
            continue;
        if (total++ < MAX_THREADS)
            vec_push(&watch->tasks, task);
        else if (recency(task) > recency(watch->tasks.items[oldest]))
            watch->tasks.items[oldest] = task;
        else
            continue;
        for (size_t i = 0; i < watch->tasks.count; i++)
            if (recency(watch->tasks.items[i]) < recency(watch->tasks.items[oldest]))
                oldest = i;
    }
    return total <= MAX_THREADS;
}

/* Returns whether the thread has the probe. */
static bool give_probe(struct watched_thread *thread, struct probe probe, size_t registers)
{
    for (size_t i = 0; i < thread->count; i++)
        if (thread->probes[i].kind == probe.kind && thread->probes[i].address == probe.address)
            return true;
    if (thread->count >= registers)
        return false;
    thread->probes[thread->count++] = probe;
    return true;
}

static void place(struct watch *watch, struct candidate *candidate, size_t rank, size_t registers,
                  bool has_all_threads)
{
    struct wait *wait = candidate->wait;
    enum probe_kind kind = candidate->choice.kinds[rank];
    if (!kind)
        return;
    bool is_everywhere = has_all_threads && !wait->futex.is_shared;
    vec_each (task, &watch->tasks) {
        uint64_t address =
            (*task)->tid == wait->tid ? 0 : probe_address(watch->survey, wait, kind, *task);
        if (!address)
            continue;
        struct watched_thread *thread =
            map_object(&watch->threads, (uint32_t)(*task)->tid, sizeof *thread);
        if (kind == PROBE_KILL && !thread->pid_namespace)
            thread->pid_namespace = namespace_of_process(watch->survey, (*task)->process->pid);
        bool is_given = give_probe(thread, (struct probe){kind, address}, registers);
        is_everywhere &= is_given;
        candidate->is_placed |= is_given;
    }
    wait->is_watched_everywhere =
        is_everywhere && (wait->is_watched_everywhere || !wait->watched_ns);
}

/* Each returns false if some probe could not be set. */
static bool apply_to_thread(struct watch *watch, pid_t tid, struct watched_thread *thread)
{
    size_t count = thread->count;
    if (expects_faults(thread, watch->survey->now_ns)) {
        thread->probes[count++] = (struct probe){.kind = PROBE_MAJOR_FAULT};
        thread->probes[count++] = (struct probe){.kind = PROBE_MINOR_FAULT};
    }
    if (count)
        thread->used_ns = watch->survey->now_ns;
    if (count && !thread->watchpoints) {
        bool is_short = watch->leaves_spare && !spare_hold(&watch->spare, SPARE_LOCKED_SIZE);
        thread->watchpoints = watchpoints_new(tid, watch->stack_size, is_short);
    }
    return thread->watchpoints ? watchpoints_set(thread->watchpoints, thread->probes, count)
                               : !count;
}

static bool apply(struct watch *watch)
{
    uint64_t now_ns = watch->survey->now_ns;
    struct pid_list idle = {0};
    bool has_all = true;
    map_each (entry, &watch->threads) {
        struct watched_thread *thread = entry->pointer;
        has_all &= apply_to_thread(watch, (pid_t)entry->key, thread);
        if (now_ns - thread->used_ns >= (watch->threads.count > 2 * MAX_THREADS ? 1 : RING_KEPT_NS))
            vec_push(&idle, (pid_t)entry->key);
    }
    ring_unmap(&watch->spare);
    vec_each (tid, &idle)
        drop_thread(watch, *tid);
    vec_free(&idle);
    return has_all;
}

static void plan(struct watch *watch, size_t registers)
{
    map_each (entry, &watch->threads)
        ((struct watched_thread *)entry->pointer)->count = 0;
    choose_probes(watch, registers);
    bool has_all_threads = list_threads(watch);
    /* Each wait gets one probe in turn. The first gets all of its own before that, unless it is on
     * a set, of which most members are never used. */
    vec_first (first, &watch->candidates, 1)
        for (size_t rank = 0; first->wait->waited_on != WAITED_ON_POLL && rank < PROBES_PER_WAIT;
             rank++)
            place(watch, first, rank, registers, has_all_threads);
    for (size_t rank = 0; rank < PROBES_PER_WAIT; rank++)
        vec_first (candidate, &watch->candidates, MAX_PLACED)
            place(watch, candidate, rank, registers, has_all_threads);
    bool has_all = apply(watch);

    vec_each (candidate, &watch->candidates) {
        struct wait *wait = candidate->wait;
        wait->is_watched_everywhere &= has_all && candidate->is_placed;
        /* If it has been woken already, the next release is not the one that woke it. */
        uint64_t now_ns = clock_now_ns(watch->survey->clock);
        if (candidate->is_placed && !wait->watched_ns &&
            procfs_syscall(wait->pid, wait->tid, &(struct procfs_syscall){0}) == 0)
            wait->watched_ns = now_ns;
        wait->is_placed = candidate->is_placed;
    }
    vec_each (wait, &watch->followed->list) {
        (*wait)->watched_ns = (*wait)->is_placed ? (*wait)->watched_ns : 0;
        (*wait)->is_placed = false;
    }
}

void watch_expect_faults(struct watch *watch, const struct wait *wait)
{
    if (!budget_allows(watch->budget, wait->urgency))
        return;
    struct watched_thread *thread =
        map_object(&watch->threads, (uint32_t)wait->tid, sizeof *thread);
    uint64_t before_ns = own_cpu_ns();
    thread->faulted_ns = watch->survey->now_ns;
    apply_to_thread(watch, wait->tid, thread);
    ring_unmap(&watch->spare);
    read_thread(watch, thread);
    if (thread->watchpoints)
        watchpoints_await_minor_fault(thread->watchpoints);
    thread->awaited_ns = clock_now_ns(watch->survey->clock);
    budget_spend(watch->budget, wait->urgency, own_cpu_ns() - before_ns);
}

void watch_update(struct watch *watch, unsigned reserved, enum urgency least)
{
    watch->leaves_spare = reserved;
    if (!watch->followed->list.count && !watch->threads.count)
        return;
    uint64_t now_ns = watch->survey->now_ns;
    size_t registers = minus(DEBUG_REGISTERS, reserved);
    read_hits(watch);
    releases_expire(&watch->releases, watch->state_ns);
    watch->urgency = followed_urgency(watch->followed);
    uint64_t key = list_candidates(watch, least) + registers;
    bool is_stale =
        watch->threads.count + watch->candidates.count && now_ns - watch->planned_ns >= REPLAN_NS;
    if (key == watch->plan_key && !is_stale)
        return;
    watch->plan_key = key;
    watch->planned_ns = now_ns;
    uint64_t before_ns = own_cpu_ns();
    plan(watch, registers);
    budget_spend(watch->budget, watch->urgency, own_cpu_ns() - before_ns);
}
