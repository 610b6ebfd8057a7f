#include "source/perf/breakpoints/hits.h"

#include "base/units.h"
#include "source/perf/breakpoints/call_spans.h"

/* What a hit costs the target: the trap, and for --on-call a copy of the stack as well. */
#define HIT_COST_NS 5000
#define STACK_HIT_COST_NS 10000

/* Each trigger may take this share of one CPU, and this much at once. */
#define BUDGET_PERCENT 10
#define BURST_NS ((int64_t)(20 * MILLISECOND))
#define RETRY_NS (2 * SECOND)

/* Two events on one address report one hit about this far apart, at most. */
#define ECHO_NS (50 * MICROSECOND)

struct hit_budget {
    int64_t balance_ns;
    uint64_t retry_at_ns; /* While backed off; otherwise 0. */
};

struct last_hit {
    uint64_t id, pc, time_ns;
    pid_t tid;
};

struct breakpoint_hits {
    struct breakpoints breakpoints;
    struct call_spans call_spans;
    struct hit_budget budgets[MAX_TRIGGERS];
    uint64_t ticked_ns;
    VEC(struct last_hit) last_hits; /* By CPU. */
    struct frame_list frames;
};

static void fire_call(struct breakpoint_hits *hits, const struct task *task, size_t trigger,
                      const struct regs *regs, const struct stack_copy *copy, uint64_t time_ns)
{
    struct arg args[MAX_ARGS];
    uint32_t count = 0;
    for (const struct named_reg *reg = ARCH_NATIVE->arguments; reg->name; reg++)
        args[count++] = (struct arg){.name = reg->name, .value = regs->value[reg->reg]};
    struct stack_capture capture = {
        .arch = ARCH_NATIVE, .tid = task->tid, .regs = regs, .copy = copy};
    struct raw_stack stack = stack_walk(&task->process->code, &capture, &hits->frames);
    struct span entry = span_begin_sampled(hits->breakpoints.host->triggers, trigger,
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

static void take_hit(void *context, const struct perf_ring *from, const struct perf_record *record)
{
    struct breakpoint_hits *hits = context;
    if (record->type == PERF_RECORD_LOST)
        loss_send(hits->breakpoints.host->sink, record->time_ns, record->lost,
                  "calls of a trigger's function lost because a buffer was full");
    const struct task *task = tasks_find(hits->breakpoints.tasks, record->tid);
    const struct site_list *sites = breakpoints_in(&hits->breakpoints, record->pid);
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
            hits->breakpoints.config->triggers.items[site->trigger].type->subject == SUBJECT_ENTRY;
        hits->budgets[site->trigger].balance_ns -= is_call ? STACK_HIT_COST_NS : HIT_COST_NS;
        if (is_echo(hits, from->cpu, site, record))
            return;
        if (is_call)
            fire_call(hits, task, site->trigger, &regs, &copy, record->time_ns);
        else
            call_spans_enter(&hits->call_spans, task, site, entry_state(arch, &regs, &copy),
                             record->time_ns);
        return;
    }
    call_spans_return(&hits->call_spans, task, regs.value[arch->pc], regs.value[arch->sp],
                      record->time_ns);
}

struct breakpoint_hits *breakpoint_hits_new(const struct source_config *config,
                                            const struct source_host *host,
                                            struct ring_set *ring_set)
{
    if (!triggers_name_functions(&config->triggers))
        return NULL;
    struct breakpoint_hits *hits = must_calloc(1, sizeof *hits);
    breakpoints_init(&hits->breakpoints, config, host, ring_set);
    hits->call_spans.breakpoints = &hits->breakpoints;
    hits->breakpoints.tasks->observer = (struct sink){call_spans_observe, &hits->call_spans};
    *ring_set = (struct ring_set){.handle = take_hit, .context = hits};
    return hits;
}

void breakpoint_hits_free(struct breakpoint_hits *hits)
{
    if (!hits)
        return;
    hits->breakpoints.tasks->observer = (struct sink){0};
    call_spans_free(&hits->call_spans);
    breakpoints_free(&hits->breakpoints);
    vec_free(&hits->last_hits);
    vec_free(&hits->frames);
    free(hits);
}

int breakpoint_hits_check(struct breakpoint_hits *hits, struct error *err)
{
    return hits ? breakpoints_check(&hits->breakpoints, err) : 0;
}

void breakpoint_hits_follow(struct breakpoint_hits *hits, const struct task_change *change)
{
    if (hits)
        breakpoints_follow(&hits->breakpoints, change);
}

void breakpoint_hits_prepare(struct breakpoint_hits *hits, uint64_t now_ns)
{
    /* A full ring drops hits, and the kernel reports that only later. By then many short calls
     * would have been taken for one long one. */
    if (hits && ring_set_is_full(hits->breakpoints.ring_set))
        hits->call_spans.blind_until_ns = now_ns + MILLISECOND;
}

static void note_backing_off(const struct breakpoint_hits *hits, const struct trigger_spec *spec)
{
    source_note(hits->breakpoints.host,
                "%s is called so often that watching it would cost the target over %d%% of a CPU, "
                "so it is backed off while that lasts: %s; --on-busy finds stalls at no such cost",
                spec->name, BUDGET_PERCENT,
                spec->type->subject == SUBJECT_ENTRY
                    ? "some calls are missed"
                    : "calls only a little past the limit may be missed");
}

/* While backed off, the breakpoint is turned on only when samples keep showing the function, to
 * tell one long call from many short ones. The longer that has gone on, the more of the budget it
 * may take. */
static bool is_worth_checking(const struct breakpoint_hits *hits, size_t index, uint64_t unsure_ns)
{
    const struct source_config *config = hits->breakpoints.config;
    uint64_t limit_ns = config->triggers.items[index].limit_ns;
    int64_t balance_ns = hits->budgets[index].balance_ns;
    return unsure_ns >=
               MAX(limit_ns / 4,
                   triggers_sampling_period_ns(hits->breakpoints.host->triggers) * 3 / 2) &&
           balance_ns > (unsure_ns >= limit_ns / 2 ? -BURST_NS - (int64_t)unsure_ns : 0);
}

void breakpoint_hits_tick(struct breakpoint_hits *hits, uint64_t now_ns)
{
    if (!hits)
        return;
    const struct trigger_list *triggers = &hits->breakpoints.config->triggers;
    uint64_t unsure_ns[MAX_TRIGGERS] = {0};
    call_spans_tick(&hits->call_spans, now_ns, unsure_ns);
    int64_t income_ns = (int64_t)(MIN(now_ns - hits->ticked_ns, SECOND) * BUDGET_PERCENT / 100);
    hits->ticked_ns = now_ns;
    for (size_t i = 0; i < triggers->count; i++) {
        struct hit_budget *budget = &hits->budgets[i];
        if (!triggers_takes_samples(hits->breakpoints.host->triggers, i)) {
            breakpoints_switch(&hits->breakpoints, i, false);
            continue;
        }
        budget->balance_ns -= (int64_t)hits->call_spans.return_hits[i] * HIT_COST_NS;
        hits->call_spans.return_hits[i] = 0;
        budget->balance_ns = MIN(budget->balance_ns + income_ns, BURST_NS);
        if (budget->balance_ns < 0) {
            if (!budget->retry_at_ns)
                note_backing_off(hits, &triggers->items[i]);
            budget->retry_at_ns = now_ns + RETRY_NS;
        } else if (now_ns >= budget->retry_at_ns) {
            budget->retry_at_ns = 0;
        }
        breakpoints_switch(&hits->breakpoints, i,
                           !budget->retry_at_ns || is_worth_checking(hits, i, unsure_ns[i]));
    }
}
