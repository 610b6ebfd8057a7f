#include "source/perf/breakpoints/function_watch.h"

#include "base/units.h"

/* What a hit costs the target: the trap, and for --on-call a copy of the stack as well. */
#define HIT_COST_NS 5000
#define STACK_HIT_COST_NS 10000

/* Each trigger may take this share of one CPU, and this much at once. */
#define BUDGET_PERCENT 10
#define BURST_NS ((int64_t)(20 * MILLISECOND))
#define RETRY_NS (2 * SECOND)

/* Two events on one address report one hit about this far apart, at most. */
#define ECHO_NS (50 * MICROSECOND)

void function_watch_init(struct function_watch *watch, const struct source_config *config,
                         const struct source_host *host, const struct ring_set *ring_set)
{
    *watch = (struct function_watch){.slow_calls = {.breakpoints = &watch->breakpoints}};
    breakpoints_init(&watch->breakpoints, config, host, ring_set);
}

void function_watch_free(struct function_watch *watch)
{
    slow_calls_free(&watch->slow_calls);
    breakpoints_free(&watch->breakpoints);
    vec_free(&watch->last_hits);
    vec_free(&watch->frames);
}

static void fire_call(struct function_watch *watch, const struct task *task, size_t trigger,
                      const struct regs *regs, const struct stack_copy *copy, uint64_t time_ns)
{
    struct arg args[MAX_ARGS];
    uint32_t count = 0;
    for (const struct named_reg *reg = ARCH_NATIVE->arguments; reg->name; reg++)
        args[count++] = (struct arg){.name = reg->name, .value = regs->value[reg->reg]};
    struct stack_capture capture = {
        .arch = ARCH_NATIVE, .tid = task->tid, .regs = regs, .copy = copy};
    struct raw_stack stack = stack_walk(&task->process->code, &capture, &watch->frames);
    struct span entry = span_begin_sampled(watch->breakpoints.host->triggers, trigger,
                                           task->process->pid, task->tid, time_ns, time_ns);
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
static bool is_echo(struct function_watch *watch, int cpu, const struct site *site,
                    const struct perf_record *record)
{
    struct last_hit *last = vec_at(&watch->last_hits, (size_t)cpu * MAX_TRIGGERS + site->trigger);
    if (last->tid == record->tid && last->pc == site->address && last->id != record->id &&
        record->time_ns - last->time_ns < ECHO_NS)
        return true;
    *last = (struct last_hit){record->id, site->address, record->time_ns, record->tid};
    return false;
}

void function_watch_hit(void *context, const struct perf_ring *from,
                        const struct perf_record *record)
{
    struct function_watch *watch = context;
    if (record->type == PERF_RECORD_LOST)
        loss_send(watch->breakpoints.host->sink, record->time_ns, record->lost,
                  "calls of a trigger's function lost because a buffer was full");
    const struct task *task = tasks_find(watch->breakpoints.tasks, record->tid);
    const struct site_list *sites = breakpoints_in(&watch->breakpoints, record->pid);
    if (record->type != PERF_RECORD_SAMPLE || !task || task->is_ignored || !sites)
        return;
    const struct arch *arch = ARCH_NATIVE;
    struct regs regs;
    struct stack_copy copy = perf_record_user_state(record, &from->ring_set->attr, arch, &regs);
    vec_each (item, sites) {
        struct site *site = *item;
        if (site->address != regs.value[arch->pc] || !event_set_has(&site->events, record->id))
            continue;
        bool is_call =
            watch->breakpoints.config->triggers.items[site->trigger].type->subject == SUBJECT_ENTRY;
        watch->budgets[site->trigger].balance_ns -= is_call ? STACK_HIT_COST_NS : HIT_COST_NS;
        if (is_echo(watch, from->cpu, site, record))
            return;
        if (is_call)
            fire_call(watch, task, site->trigger, &regs, &copy, record->time_ns);
        else
            slow_calls_enter(&watch->slow_calls, task, site, entry_state(arch, &regs, &copy),
                             record->time_ns);
        return;
    }
    slow_calls_return(&watch->slow_calls, task, regs.value[arch->pc], regs.value[arch->sp],
                      record->time_ns);
}

void function_watch_prepare(struct function_watch *watch, uint64_t now_ns)
{
    /* The kernel tells of a loss only afterwards, when many calls would already have passed for
     * one. */
    if (ring_set_is_full(watch->breakpoints.ring_set))
        watch->slow_calls.blind_until_ns = now_ns + MILLISECOND;
}

static void note_backing_off(const struct function_watch *watch, const struct trigger_spec *spec)
{
    source_note(watch->breakpoints.host,
                "%s is called so often that watching it would cost the target over %d%% of a CPU, "
                "so it is backed off while that lasts: %s; --on-busy finds stalls at no such cost",
                spec->name, BUDGET_PERCENT,
                spec->type->subject == SUBJECT_ENTRY
                    ? "some calls are missed"
                    : "calls only a little past the limit may be missed");
}

/* While backed off, the breakpoint is on only to settle whether a long stay in the function is one
 * call. The longer the stay, the more of the budget that may take. */
static bool doubt_is_worth_settling(const struct function_watch *watch, size_t index,
                                    uint64_t doubt_ns)
{
    const struct source_config *config = watch->breakpoints.config;
    uint64_t limit_ns = config->triggers.items[index].limit_ns;
    int64_t balance_ns = watch->budgets[index].balance_ns;
    return doubt_ns >=
               MAX(limit_ns / 4,
                   triggers_sampling_period_ns(watch->breakpoints.host->triggers) * 3 / 2) &&
           balance_ns > (doubt_ns >= limit_ns / 2 ? -BURST_NS - (int64_t)doubt_ns : 0);
}

void function_watch_tick(struct function_watch *watch, uint64_t now_ns)
{
    const struct trigger_list *triggers = &watch->breakpoints.config->triggers;
    uint64_t doubt_ns[MAX_TRIGGERS] = {0};
    slow_calls_tick(&watch->slow_calls, now_ns, doubt_ns);
    int64_t income_ns = (int64_t)(MIN(now_ns - watch->ticked_ns, SECOND) * BUDGET_PERCENT / 100);
    watch->ticked_ns = now_ns;
    for (size_t i = 0; i < triggers->count; i++) {
        struct hit_budget *budget = &watch->budgets[i];
        if (!triggers_takes_samples(watch->breakpoints.host->triggers, i)) {
            breakpoints_switch(&watch->breakpoints, i, false);
            continue;
        }
        budget->balance_ns -= (int64_t)watch->slow_calls.return_hits[i] * HIT_COST_NS;
        watch->slow_calls.return_hits[i] = 0;
        budget->balance_ns = MIN(budget->balance_ns + income_ns, BURST_NS);
        if (budget->balance_ns < 0) {
            if (!budget->retry_at_ns)
                note_backing_off(watch, &triggers->items[i]);
            budget->retry_at_ns = now_ns + RETRY_NS;
        } else if (now_ns >= budget->retry_at_ns) {
            budget->retry_at_ns = 0;
        }
        breakpoints_switch(&watch->breakpoints, i,
                           !budget->retry_at_ns || doubt_is_worth_settling(watch, i, doubt_ns[i]));
    }
}
