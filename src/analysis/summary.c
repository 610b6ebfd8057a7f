#include "analysis/summary.h"

static void add_blocks(struct stack_total *sum, const struct stack_total *more)
{
    sum->blocks += more->blocks;
    sum->blocked_ns += more->blocked_ns;
    if (more->longest_block_ns > sum->longest_block_ns) {
        sum->longest_block_ns = more->longest_block_ns;
        sum->longest_block_thread = more->longest_block_thread;
    }
}

static void add_loss(struct summary *summary, const struct event *event)
{
    enum unsampled_cause cause = unsampled_cause_of(event);
    if (cause != UNSAMPLED_CAUSE_END) {
        summary->unsampled_ns[cause] += event->loss.cpu_ns;
        return;
    }
    size_t place = map_number(&summary->loss_places, (uintptr_t)event->loss.reason);
    if (!place) {
        vec_push(&summary->losses, (struct loss_total){.reason = event->loss.reason});
        map_set_number(&summary->loss_places, (uintptr_t)event->loss.reason,
                       place = summary->losses.count);
    }
    summary->losses.items[place - 1].count += event->loss.count;
}

static void accept(void *context, const struct event *event)
{
    struct summary *summary = context;
    struct thread_total *thread = vec_at(&summary->threads, event->thread);
    struct stack_total *stack = vec_at(&summary->stacks, event->stack);
    thread->thread = event->thread;
    if (event->type == EVENT_SLICE || event->type == EVENT_COUNTER) {
        slice_totals_add(&summary->slices, event);
    } else if (event->type == EVENT_INSTRUCTIONS) {
        summary->has_instructions = true;
        thread->instructions += event->instructions.count;
    } else if (event->type == EVENT_SAMPLE) {
        summary->samples++;
        summary->sampled_ns += event->sample.cpu_ns;
        thread->samples++;
        profiles_add(&summary->profiles, event);
        vm_exits_add(&summary->vm_exits, event);
        branches_add(&summary->branches, event);
    } else if (event->type == EVENT_STATE) {
        summary->state_ns[event->state.state] += event->dur_ns;
        thread->state_ns[event->state.state] += event->dur_ns;
        wakes_add(&summary->wakers, event);
        if (event->state.state == THREAD_BLOCKED)
            add_blocks(stack, &(struct stack_total){.blocks = 1,
                                                    .blocked_ns = event->dur_ns,
                                                    .longest_block_ns = event->dur_ns,
                                                    .longest_block_thread = event->thread});
    } else if (event->type == EVENT_LOSS) {
        add_loss(summary, event);
    } else if (event->type == EVENT_MARK) {
        vec_push(&summary->marks, *event);
    } else if (event->type == EVENT_TRIGGER) {
        vec_push(&summary->triggers, *event);
    }
}

struct sink summary_sink(struct summary *summary)
{
    return (struct sink){accept, summary};
}

void summary_free(struct summary *summary)
{
    vec_free(&summary->threads);
    vec_free(&summary->stacks);
    vec_free(&summary->losses);
    vec_free(&summary->marks);
    vec_free(&summary->triggers);
    profiles_free(&summary->profiles);
    wakes_free(&summary->wakers);
    vm_exits_free(&summary->vm_exits);
    branches_free(&summary->branches);
    slice_totals_free(&summary->slices);
    map_free(&summary->loss_places);
}

bool summary_has_states(const struct summary *summary)
{
    return summary->state_ns[THREAD_RUNNING] || summary->state_ns[THREAD_PREEMPTED] ||
           summary->state_ns[THREAD_BLOCKED];
}

static int by_running_time(const void *left, const void *right)
{
    const struct thread_total *a = left, *b = right;
    int order = ORDER(b->state_ns[THREAD_RUNNING], a->state_ns[THREAD_RUNNING]);
    return order ?: ORDER(b->samples, a->samples) ?: ORDER(a->thread, b->thread);
}

struct thread_list summary_threads(const struct summary *summary)
{
    struct thread_list list = {0};
    vec_each (thread, &summary->threads)
        if (thread->thread)
            vec_push(&list, *thread);
    vec_sort(&list, by_running_time);
    return list;
}

static int by_blocked_time(const void *left, const void *right)
{
    const struct wait_site *a = left, *b = right;
    int order = ORDER(b->total.blocked_ns, a->total.blocked_ns);
    return order ? order : ORDER(a->stack, b->stack);
}

struct wait_list summary_waits(const struct summary *summary, const struct catalog *catalog)
{
    struct wait_list list = {0};
    struct map places = {0};
    for (uint32_t stack = 0; stack < summary->stacks.count; stack++) {
        if (!summary->stacks.items[stack].blocks)
            continue;
        uint32_t site = catalog_user_stack(catalog, stack);
        size_t place = map_number(&places, site);
        if (!place)
            map_set_number(&places, site, place = list.count + 1);
        vec_at(&list, place - 1)->stack = site;
        add_blocks(&list.items[place - 1].total, &summary->stacks.items[stack]);
    }
    map_free(&places);
    vec_sort(&list, by_blocked_time);
    return list;
}
