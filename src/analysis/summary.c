#include "analysis/summary.h"

#include "base/file.h"
#include "base/units.h"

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
    vec_each (loss, &summary->losses) {
        if (loss->reason == event->name) {
            loss->count += event->value;
            return;
        }
    }
    vec_push(&summary->losses, (struct loss_total){event->name, event->value});
}

static void accept(void *context, const struct event *event)
{
    struct summary *summary = context;
    struct thread_total *thread = vec_at(&summary->threads, event->thread);
    struct stack_total *stack = vec_at(&summary->stacks, event->stack);
    thread->thread = event->thread;
    if (event->type == EVENT_SAMPLE) {
        summary->samples++;
        summary->sampled_ns += event->dur_ns;
        thread->samples++;
        stack->samples++;
        stack->cpu_ns += event->dur_ns;
    } else if (event->type == EVENT_STATE) {
        summary->state_ns[event->state] += event->dur_ns;
        thread->state_ns[event->state] += event->dur_ns;
        if (event->state == THREAD_BLOCKED)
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
}

uint64_t summary_cut_samples(const struct summary *summary, const struct catalog *catalog)
{
    uint64_t count = 0;
    for (size_t stack = 0; stack < summary->stacks.count; stack++)
        if (!catalog->stacks.items[stack].complete)
            count += summary->stacks.items[stack].samples;
    return count;
}

uint64_t summary_unsampled_ns(const struct summary *summary, uint64_t sample_hz)
{
    uint64_t running_ns = summary->state_ns[THREAD_RUNNING];
    uint64_t missing_ns = minus(running_ns, summary->sampled_ns);
    return sample_hz && missing_ns > running_ns / 10 && missing_ns > 10 * SECOND / sample_hz
               ? missing_ns
               : 0;
}

static int by_running_time(const void *left, const void *right)
{
    const struct thread_total *a = left, *b = right;
    int order = ORDER(b->state_ns[THREAD_RUNNING], a->state_ns[THREAD_RUNNING]);
    return order ? order : ORDER(a->thread, b->thread);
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

bool stack_is_startup(const struct catalog *catalog, uint32_t stack)
{
    const struct stack_node *node = &catalog->stacks.items[stack];
    if (!node->complete || node->depth > 3 || stack_module(catalog, stack)->is_kernel)
        return false;
    return node->depth <= 1 ||
           (strncmp(path_base(stack_module(catalog, stack)->path), "libc.so", 7) == 0 &&
            stack_is_startup(catalog, node->parent));
}

static int by_self_time(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return a->self_ns != b->self_ns ? ORDER(b->self_ns, a->self_ns) : function_by_total_time(a, b);
}

int function_by_total_time(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return a->total_ns != b->total_ns ? ORDER(b->total_ns, a->total_ns)
                                      : ORDER(a->function, b->function);
}

struct tally {
    struct function_total total;
    uint32_t counted_for; /* The leaf whose samples it has had. */
    uint64_t largest_call_ns;
};

/* `calls` has the time of each pair of caller and callee. */
static void tally_stack(struct tally *tallies, struct map *calls, const struct catalog *catalog,
                        uint32_t leaf, const struct stack_total *own)
{
    uint32_t callee = 0;
    for (uint32_t stack = leaf; stack > STACK_CUT; stack = catalog->stacks.items[stack].parent) {
        uint32_t function = catalog->stacks.items[stack].function;
        struct tally *tally = &tallies[function];
        struct function_total *total = &tally->total;
        if (!callee) {
            total->self_samples += own->samples;
            total->self_ns += own->cpu_ns;
        } else if (tally->counted_for != leaf) {
            uint64_t pair = (uint64_t)function << 32 | callee;
            uint64_t call_ns = map_number(calls, pair) + own->cpu_ns;
            map_set_number(calls, pair, MAX(call_ns, 1));
            tally->largest_call_ns = MAX(tally->largest_call_ns, call_ns);
        }
        if (tally->counted_for != leaf) {
            total->is_wrapper =
                (total->is_wrapper || !total->function) && stack_is_startup(catalog, stack);
            total->function = function;
            total->total_samples += own->samples;
            total->total_ns += own->cpu_ns;
        }
        tally->counted_for = leaf;
        callee = function;
    }
}

struct function_list summary_functions(const struct summary *summary, const struct catalog *catalog)
{
    struct tally *tallies = must_calloc(catalog->functions.count, sizeof *tallies);
    struct map calls = {0};
    for (uint32_t leaf = 1; leaf < summary->stacks.count; leaf++)
        if (summary->stacks.items[leaf].samples)
            tally_stack(tallies, &calls, catalog, leaf, &summary->stacks.items[leaf]);
    struct function_list list = {0};
    for (struct tally *tally = tallies; tally < tallies + catalog->functions.count; tally++) {
        tally->total.is_wrapper |= tally->largest_call_ns >= tally->total.total_ns / 100 * 99;
        if (tally->total.function)
            vec_push(&list, tally->total);
    }
    vec_sort(&list, by_self_time);
    map_free(&calls);
    free(tallies);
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
