#include "source/perf/breakpoints/hits.h"

#include "base/units.h"
#include "code/runtimes/go/go.h"
#include "code/runtimes/go/goroutine.h"
#include "source/perf/breakpoints/arguments.h"
#include "source/perf/breakpoints/budget.h"
#include "source/perf/breakpoints/call_spans.h"
#include "source/perf/breakpoints/coverage.h"
#include "source/perf/breakpoints/go_returns.h"
#include "source/perf/breakpoints/point_spans.h"
#include "source/perf/breakpoints/trap_cost.h"
#include "source/sampled_calls/sampled_calls.h"

/* What a hit of --on-call costs the target beyond its trap. */
#define STACK_COPY_COST_NS 5000

#define TRAP_MODULE "[rearview]"
#define TRAP_FUNCTION "[breakpoint]"

/* Two events on one address report one hit about this far apart, at most. */
#define ECHO_NS (50 * MICROSECOND)

struct last_hit {
    uint64_t id, pc, time_ns;
    pid_t tid;
};

struct breakpoint_hits {
    struct breakpoints breakpoints;
    struct call_spans call_spans;
    struct point_spans point_spans;
    struct coverage coverage;
    struct goroutine_calls *goroutine_calls;
    struct go_returns go_returns;
    struct sampled_calls sampled_calls; /* For functions that have no address to break at. */
    struct hit_budget budgets[MAX_TRIGGERS];
    int64_t trap_cost_ns;
    uint64_t ticked_ns;
    VEC(struct last_hit) last_hits; /* By CPU. */
    struct frame_list frames;
    struct module *trap_module;

    /* By tid: the address of the instance that last fired an --on-call, until a stack shows that
     * the thread has left it. Only for triggers with more instances than breakpoints. */
    struct map entered;
};

static void fire_call(struct breakpoint_hits *hits, const struct task *task,
                      const struct site *site, const struct hit_state *hit, uint64_t time_ns)
{
    struct arg args[MAX_ARGS];
    uint32_t count = arguments_of_hit(site, hit, args);
    struct stack_capture capture = {.arch = ARCH_NATIVE,
                                    .tid = task->tid,
                                    .time_ns = time_ns,
                                    .regs = &hit->regs,
                                    .copy = &hit->copy};
    struct raw_stack stack = stack_walk(&task->process->code, &capture, &hits->frames);
    struct span entry = span_begin_sampled(hits->breakpoints.host->triggers, site->trigger,
                                           task->process->pid, task->tid, time_ns, time_ns);
    arguments_label(&hits->breakpoints, site, hit, &entry);
    span_hit(&entry, &stack, (struct args){args, count});
}

static struct call_entry entry_state(const struct arch *arch, const struct regs *regs,
                                     const struct stack_copy *copy)
{
    struct call_entry entry = {regs->value[arch->sp], regs->value[arch->return_address]};
    if (arch->return_address == arch->pc) { /* The call has pushed it. */
        stack_copy_read(copy, entry.cfa, &entry.return_address);
        entry.cfa += sizeof entry.return_address;
    }
    return entry;
}

/* A thread born while a function was being armed can have an inherited event and one of its own. */
static bool is_echo(struct breakpoint_hits *hits, int cpu, const struct site *site,
                    const struct perf_record *record)
{
    struct last_hit *last = vec_at(&hits->last_hits, (size_t)cpu * MAX_TRIGGERS + site->trigger);
    if (last->tid == record->tid && last->pc == site->address && last->id != record->id &&
        record->time_ns - last->time_ns < ECHO_NS)
        return true;
    *last = (struct last_hit){record->id, site->address, record->time_ns, record->tid};
    return false;
}

/* A breakpoint may have moved on to another site since its hit. */
static bool is_own_event(const struct site_list *sites, const struct site *site, uint64_t id)
{
    vec_each (other, sites)
        if ((*other)->trigger == site->trigger && event_set_has(&(*other)->events, id))
            return true;
    return false;
}

static bool is_one_point(const struct trigger_spec *spec)
{
    return strcmp(spec->begin, spec->end) == 0;
}

static void take_go_hit(struct breakpoint_hits *hits, const struct task *task, struct site *site,
                        const struct hit_state *hit, uint64_t time_ns)
{
    const struct trigger_spec *spec = &hits->breakpoints.config->triggers.items[site->trigger];
    struct goroutine_hit in_goroutine = {task, site->trigger, hit->regs.value[GO_G_REGISTER],
                                         site->address, time_ns};
    struct call_entry entry = entry_state(ARCH_NATIVE, &hit->regs, &hit->copy);
    hits->budgets[site->trigger].balance_ns -= hits->trap_cost_ns;
    site->used_ns = time_ns;
    if (site->role == SITE_CALL)
        goroutine_calls_enter(hits->goroutine_calls, in_goroutine, entry.cfa, entry.return_address);
    else
        goroutine_calls_pass(hits->goroutine_calls, in_goroutine,
                             site->role == SITE_END || is_one_point(spec),
                             site->role == SITE_BEGIN);
    if (site->role != SITE_END)
        arguments_label(&hits->breakpoints, site, hit, &(struct span){0}); /* It says why not. */
}

static void take_go_return(struct breakpoint_hits *hits, const struct task *task,
                           const struct hit_state *hit, const struct perf_record *record)
{
    for (size_t i = 0; i < hits->breakpoints.config->triggers.count; i++) {
        if (!go_returns_has(&hits->go_returns, record->pid, i, record->id))
            continue;
        hits->call_spans.return_hits[i]++;
        goroutine_calls_return(hits->goroutine_calls,
                               (struct goroutine_hit){task, i, hit->regs.value[GO_G_REGISTER],
                                                      hit->regs.value[ARCH_NATIVE->pc],
                                                      record->time_ns});
    }
}

static uint64_t seen_since_ns(void *context, pid_t pid, size_t trigger, uint64_t address)
{
    const struct breakpoint_hits *hits = context;
    const struct function_trigger *state = &hits->breakpoints.triggers[trigger];
    const struct site *site = breakpoints_site_at(&hits->breakpoints, pid, trigger, address);
    uint64_t since_ns = !site ? go_returns_since_ns(&hits->go_returns, pid, trigger, address)
                        : state->is_off ? UINT64_MAX
                                        : MAX(state->on_since_ns, site->armed_ns);
    return MAX(since_ns, hits->breakpoints.blind_until_ns);
}

static void take_site_hit(struct breakpoint_hits *hits, const struct task *task, struct site *site,
                          const struct hit_state *hit, uint64_t time_ns)
{
    hit_budget_note_hit(&hits->budgets[site->trigger], task->tid);
    if (site->role == SITE_HIT) {
        hits->budgets[site->trigger].balance_ns -= hits->trap_cost_ns + STACK_COPY_COST_NS;
        fire_call(hits, task, site, hit, time_ns);
        if (hits->breakpoints.triggers[site->trigger].is_crowded)
            map_set_number(&hits->entered, (uint32_t)task->tid, site->address);
    } else if (site->is_in_go) {
        take_go_hit(hits, task, site, hit, time_ns);
    } else if (site->role == SITE_CALL) {
        hits->budgets[site->trigger].balance_ns -= hits->trap_cost_ns;
        struct call_entry entry = entry_state(ARCH_NATIVE, &hit->regs, &hit->copy);
        arguments_label(&hits->breakpoints, site, hit,
                        call_spans_enter(&hits->call_spans, task, site, entry, time_ns));
    } else if (site->role == SITE_SWAP) {
        hits->budgets[site->trigger].balance_ns -= hits->trap_cost_ns;
        if (coverage_admit(&hits->coverage, task, site, time_ns))
            swaps_hit(hits->breakpoints.swaps, task, site->address, time_ns);
    } else if (coverage_admit(&hits->coverage, task, site, time_ns)) {
        arguments_label(&hits->breakpoints, site, hit,
                        point_spans_hit(&hits->point_spans, task, site, time_ns));
    }
}

static void take_one_shot_hit(void *context, const struct task *task, struct site *site,
                              uint64_t time_ns)
{
    struct breakpoint_hits *hits = context;
    if (site->role == SITE_SWAP)
        swaps_hit(hits->breakpoints.swaps, task, site->address, time_ns);
    else
        point_spans_hit(&hits->point_spans, task, site, time_ns);
}

static void take_miss(void *context, size_t trigger, pid_t pid, pid_t tid, uint64_t until_ns)
{
    struct breakpoint_hits *hits = context;
    if (hits->breakpoints.config->triggers.items[trigger].end)
        point_spans_miss(&hits->point_spans, trigger, tid, until_ns);
    else
        swaps_miss(hits->breakpoints.swaps, pid, tid, until_ns);
}

static void take_hit(struct breakpoint_hits *hits, const struct perf_ring *from,
                     const struct perf_record *record)
{
    if (record->type == PERF_RECORD_LOST)
        loss_send(hits->breakpoints.host->sink, record->time_ns, record->lost,
                  "calls of a trigger's function lost because a buffer was full");
    const struct task *task = tasks_find(hits->breakpoints.tasks, record->tid);
    const struct site_list *sites = breakpoints_in(&hits->breakpoints, record->pid);
    if (record->type != PERF_RECORD_SAMPLE || !task || task->is_ignored || !sites)
        return;
    const struct arch *arch = ARCH_NATIVE;
    struct hit_state hit;
    hit.copy = perf_record_user_state(record, &from->ring_set->attr, arch, &hit.regs);
    uint64_t pc = hit.regs.value[arch->pc];
    vec_each (site, sites) {
        if ((*site)->address != pc || !is_own_event(sites, *site, record->id))
            continue;
        if (!is_echo(hits, from->cpu, *site, record) &&
            !((*site)->is_in_go &&
              go_starts_over((*site)->reach.module, (*site)->location.address, &hit.regs)))
            take_site_hit(hits, task, *site, &hit, record->time_ns);
        return;
    }
    take_go_return(hits, task, &hit, record);
    call_spans_return(&hits->call_spans, task, pc, hit.regs.value[arch->sp], record->time_ns);
}

/* A full ring drops hits, and the kernel reports that only later. By then many short calls would
 * have been taken for one long one. */
static void take_record(void *context, const struct perf_ring *from,
                        const struct perf_record *record)
{
    struct breakpoint_hits *hits = context;
    take_hit(hits, from, record);
    if (ring_may_have_gap_after(&from->ring, from->next_size))
        hits->breakpoints.blind_until_ns = UINT64_MAX;
}

/* For once the rings have been read up to that time, and so have room again. */
static void finish_reading(struct breakpoint_hits *hits, uint64_t now_ns)
{
    struct breakpoints *breakpoints = &hits->breakpoints;
    if (breakpoints->blind_until_ns == UINT64_MAX) {
        breakpoints->blind_until_ns = clock_now_ns(breakpoints->config->clock);
        map_each (entry, &breakpoints->sites)
            vec_each (site, (const struct site_list *)entry->pointer)
                triggers_set_partial(breakpoints->host->triggers, (*site)->trigger);
    }
    coverage_tick(&hits->coverage, now_ns);
}

/* The index of the stack's first frame outside the kernel, or its depth. */
static uint32_t user_leaf(const struct raw_stack *stack)
{
    uint32_t at = 0;
    while (at < stack->depth && stack->frames[at].module->is_kernel)
        at++;
    return at;
}

static bool has_breakpoint_at(const struct breakpoint_hits *hits, const struct task *task,
                              const struct frame *frame)
{
    const struct site_list *sites = breakpoints_in(&hits->breakpoints, task->process->pid);
    if (!sites)
        return false;
    vec_each (site, sites) {
        const struct function_trigger *trigger = &hits->breakpoints.triggers[(*site)->trigger];
        bool was_on = !trigger->is_off || trigger->on_since_ns >= hits->ticked_ns ||
                      coverage_has_one_shot(&hits->coverage, (*site)->trigger, task->tid);
        if (site_is_at(*site, frame) && site_is_armed(*site) && was_on)
            return true;
        uint64_t address = frame->address + (*site)->address - (*site)->location.address;
        if ((*site)->is_in_go && go_returns_since_ns(&hits->go_returns, task->process->pid,
                                                     (*site)->trigger, address) != UINT64_MAX)
            return true;
    }
    return call_spans_watch_return(&hits->call_spans, task, frame);
}

/* The trap takes a thousand times as long as the one instruction, so all samples there are its. */
void breakpoint_hits_mark_sample(struct breakpoint_hits *hits, const struct task *task,
                                 struct raw_stack *stack)
{
    uint32_t leaf = user_leaf(stack);
    if (!hits || leaf == stack->depth || stack->depth == MAX_STACK_DEPTH ||
        !has_breakpoint_at(hits, task, &stack->frames[leaf]))
        return;
    hits->frames.count = 0;
    for (uint32_t i = 0; i < stack->depth; i++) {
        if (i == leaf)
            vec_push(&hits->frames, (struct frame){hits->trap_module, 1, 0});
        vec_push(&hits->frames, stack->frames[i]);
    }
    *stack = (struct raw_stack){hits->frames.items, stack->depth + 1, stack->complete};
}

/* An instance that is waiting for its turn at a breakpoint can still show in a stack. */
static void find_unwatched_call(struct breakpoint_hits *hits, const struct event *event)
{
    const struct site_list *sites = breakpoints_in(&hits->breakpoints, event->pid);
    const struct raw_stack *stack = event->raw_stack;
    for (uint32_t at = 0; sites && at < stack->depth; at++) {
        vec_each (item, sites) {
            const struct site *site = *item;
            if (site->role != SITE_HIT || !hits->breakpoints.triggers[site->trigger].is_crowded ||
                (site->location.address != site->location.function.start && !site->is_in_go) ||
                !site_has_in_body(site, &stack->frames[at]))
                continue;
            if (map_number(&hits->entered, (uint32_t)event->tid) == site->address)
                return;
            map_set_number(&hits->entered, (uint32_t)event->tid, site->address);
            struct span entry =
                span_begin_sampled(hits->breakpoints.host->triggers, site->trigger, event->pid,
                                   event->tid, event->time_ns, event->time_ns);
            span_hit(&entry,
                     &(struct raw_stack){stack->frames + at, stack->depth - at, stack->complete},
                     (struct args){0});
            return;
        }
    }
    if (stack->complete)
        map_remove(&hits->entered, (uint32_t)event->tid);
}

static bool is_in_trap(const struct breakpoint_hits *hits, const struct event *event)
{
    const struct raw_stack *stack = event->raw_stack;
    const struct task *task = stack ? tasks_find(hits->breakpoints.tasks, event->tid) : NULL;
    const struct frame *leaf =
        task && user_leaf(stack) < stack->depth ? &stack->frames[user_leaf(stack)] : NULL;
    return leaf && (leaf->module == hits->trap_module || has_breakpoint_at(hits, task, leaf));
}

/* A stack in a trap may be from before the hit's record or after it, so it proves nothing. */
static void observe(void *context, const struct event *whole)
{
    struct breakpoint_hits *hits = context;
    struct event copy = *whole;
    const struct event *event = &copy;
    if (is_in_trap(hits, event))
        copy.raw_stack = NULL;
    if (event->type != EVENT_STATE && !event_has_own_stack(event))
        return;
    for (size_t i = 0; event->type == EVENT_STATE && i < hits->breakpoints.config->triggers.count;
         i++)
        hit_budget_note_state(&hits->budgets[i], event);
    coverage_observe(&hits->coverage, event);
    call_spans_observe(&hits->call_spans, event);
    goroutine_calls_observe(hits->goroutine_calls, event);
    sampled_calls_observe(&hits->sampled_calls, event);
    point_spans_observe(&hits->point_spans, event);
    swaps_observe(hits->breakpoints.swaps, event);
    if (event->type == EVENT_STATE && event->state.state == THREAD_GONE)
        map_remove(&hits->entered, (uint32_t)event->tid);
    else if (event->raw_stack &&
             trigger_list_find(&hits->breakpoints.config->triggers, SUBJECT_ENTRY) >= 0)
        find_unwatched_call(hits, event);
}

static struct module *trap_module_new(void)
{
    struct module *module = module_new_generated(TRAP_MODULE);
    symbols_add(module->symbols, TRAP_FUNCTION, strlen(TRAP_FUNCTION), 1, 1, 0);
    symbols_finish(module->symbols);
    return module;
}

struct breakpoint_hits *breakpoint_hits_new(const struct source_config *config,
                                            const struct source_host *host,
                                            struct ring_set *ring_set)
{
    if (!triggers_use_breakpoints(&config->triggers))
        return NULL;
    struct breakpoint_hits *hits = must_calloc(1, sizeof *hits);
    breakpoints_init(&hits->breakpoints, config, host, ring_set);
    hits->call_spans.breakpoints = hits->point_spans.breakpoints = hits->go_returns.breakpoints =
        &hits->breakpoints;
    hits->coverage =
        (struct coverage){&hits->breakpoints, .listener = {take_miss, take_one_shot_hit, hits}};
    for (size_t i = 0; i < MAX_TRIGGERS; i++)
        hits->budgets[i] = hit_budget_new();
    hits->goroutine_calls = goroutine_calls_new(host, &hits->breakpoints.functions,
                                                (struct goroutine_hits){seen_since_ns, hits});
    hits->breakpoints.tasks->observer = (struct sink){observe, hits};
    hits->trap_module = trap_module_new();
    hits->trap_cost_ns = (int64_t)trap_cost_ns();
    sampled_calls_init(&hits->sampled_calls, host, &hits->breakpoints.functions, 0,
                       triggers_sampling_period_ns(host->triggers));
    *ring_set = (struct ring_set){.handle = take_record, .context = hits};
    return hits;
}

void breakpoint_hits_free(struct breakpoint_hits *hits)
{
    if (!hits)
        return;
    hits->breakpoints.tasks->observer = (struct sink){0};
    call_spans_free(&hits->call_spans);
    point_spans_free(&hits->point_spans);
    coverage_free(&hits->coverage);
    goroutine_calls_free(hits->goroutine_calls);
    go_returns_free(&hits->go_returns);
    sampled_calls_free(&hits->sampled_calls);
    breakpoints_free(&hits->breakpoints);
    module_release(hits->trap_module);
    vec_free(&hits->last_hits);
    map_free(&hits->entered);
    vec_free(&hits->frames);
    free(hits);
}

int breakpoint_hits_check(struct breakpoint_hits *hits, struct error *err)
{
    return hits ? breakpoints_check(&hits->breakpoints, err) : 0;
}

void breakpoint_hits_follow(struct breakpoint_hits *hits, const struct task_change *change)
{
    if (!hits)
        return;
    coverage_follow(&hits->coverage, change);
    breakpoints_follow(&hits->breakpoints, change);
    if (!breakpoints_in(&hits->breakpoints, change->task->process->pid))
        go_returns_forget(&hits->go_returns, change->task->process->pid);
}

void breakpoint_hits_prepare(struct breakpoint_hits *hits, uint64_t now_ns)
{
    if (hits)
        coverage_prepare(&hits->coverage, now_ns);
}

bool breakpoint_hits_are_at_rest(const struct breakpoint_hits *hits)
{
    return !hits || goroutine_calls_are_at_rest(hits->goroutine_calls);
}

void breakpoint_hits_flush(struct breakpoint_hits *hits, uint64_t now_ns)
{
    if (!hits)
        return;
    finish_reading(hits, now_ns);
    swaps_flush(hits->breakpoints.swaps, now_ns);
}

static void pace(struct breakpoint_hits *hits, size_t index, uint64_t unsure_ns, uint64_t now_ns)
{
    struct breakpoints *breakpoints = &hits->breakpoints;
    const struct trigger_spec *spec = &breakpoints->config->triggers.items[index];
    const struct triggers *triggers = breakpoints->host->triggers;
    bool needs_coverage = spec->end || spec->type->subject == SUBJECT_FRAME;
    if (!needs_coverage && !triggers_takes_samples(triggers, index)) {
        breakpoints_switch(breakpoints, index, false);
        return;
    }
    struct hit_budget *budget = &hits->budgets[index];
    struct range tick = {hits->ticked_ns, now_ns};
    int64_t returns_ns = hits->call_spans.return_hits[index] * hits->trap_cost_ns;
    bool *is_timing = &hits->call_spans.times_returns[index];
    *is_timing =
        hit_budget_allows_timing(budget, returns_ns, tick, *is_timing) && !breakpoints->is_short;
    budget->balance_ns -= returns_ns + hits->point_spans.most_hits[index] * hits->trap_cost_ns;
    hits->call_spans.return_hits[index] = hits->point_spans.most_hits[index] = 0;
    hit_budget_settle(budget, breakpoints->host, index, spec, tick,
                      breakpoints->blind_until_ns >= now_ns);
    bool on = !budget->retry_at_ns || hit_budget_allows_check(budget, triggers, index, unsure_ns);
    if (needs_coverage)
        coverage_switch(&hits->coverage, index, on);
    else
        breakpoints_switch(breakpoints, index, on);
    if (on && breakpoints->triggers[index].is_off)
        hit_budget_retry_soon(budget, now_ns);
}

static void serve_goroutines(struct breakpoint_hits *hits, pid_t pid, size_t index,
                             uint64_t *unsure_ns, uint64_t now_ns)
{
    struct goroutine_wants wants = goroutine_calls_wants(hits->goroutine_calls, pid, index);
    struct site *unsure = breakpoints_site_at(&hits->breakpoints, pid, index, wants.unsure_entry);
    if (unsure) {
        *unsure_ns = MAX(*unsure_ns, wants.unsure_ns);
        unsure->wanted_since_ns = now_ns - wants.unsure_ns;
    }
    bool is_backed_off = hits->budgets[index].retry_at_ns;
    if (is_backed_off)
        wants.slow_return = 0;
    go_returns_update(&hits->go_returns, pid, index, wants,
                      !is_backed_off && hits->call_spans.times_returns[index], now_ns);
}

void breakpoint_hits_tick(struct breakpoint_hits *hits, uint64_t now_ns)
{
    if (!hits)
        return;
    uint64_t unsure_ns[MAX_TRIGGERS] = {0};
    finish_reading(hits, now_ns);
    call_spans_tick(&hits->call_spans, now_ns, unsure_ns);
    point_spans_tick(&hits->point_spans, now_ns);
    sampled_calls_tick(&hits->sampled_calls, now_ns);
    goroutine_calls_tick(hits->goroutine_calls, now_ns);
    for (size_t i = 0; i < hits->breakpoints.config->triggers.count; i++) {
        map_each (entry, &hits->breakpoints.sites)
            serve_goroutines(hits, (pid_t)entry->key, i, &unsure_ns[i], now_ns);
        pace(hits, i, unsure_ns[i], now_ns);
    }
    breakpoints_tick(&hits->breakpoints, now_ns);
    hits->ticked_ns = now_ns;
}
