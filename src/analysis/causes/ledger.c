#include "analysis/causes/ledger.h"

#include "analysis/rollup.h"
#include "analysis/totals.h"

/* One thread's part in a cause of contention. */
struct rival {
    uint32_t cause;
    struct party who;
    uint64_t dur_ns;
};

uint32_t ledger_link(struct ledger *ledger, struct link link, struct range range)
{
    uint64_t key[] = {link.parent, link.stack, map_pair(link.waiter_thread, link.awaited_thread),
                      map_pair((uint32_t)link.awaited.pid, (uint32_t)link.awaited.tid),
                      link.waited_on};
    uint32_t index = intern_bytes(&ledger->link_keys, key, sizeof key);
    struct link *sum = vec_at(&ledger->causes.links, index);
    uint64_t dur_ns = range.end_ns - range.start_ns, before_ns = sum->dur_ns;
    if (sum->longest.end_ns == range.start_ns)
        range.start_ns = sum->longest.start_ns;
    if (range.end_ns - range.start_ns > sum->longest.end_ns - sum->longest.start_ns) {
        link.evidence = dur_ns > before_ns ? link.evidence : sum->evidence;
        *sum = link;
        sum->longest = range;
    }
    sum->dur_ns = before_ns + dur_ns;
    return index;
}

const char *objects_joined(struct catalog *catalog, const char *a, const char *b)
{
    if (!a || !b || strcmp(a, b) == 0)
        return a && b ? a : NULL;
    size_t folder = 0;
    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        folder = a[i] == '/' ? i + 1 : folder;
    if (folder <= 1)
        return NULL;
    char *pattern = must_format("%.*s*", (int)folder, a);
    const char *joined = catalog_text(catalog, pattern);
    free(pattern);
    return joined;
}

uint32_t ledger_add(struct ledger *ledger, struct catalog *catalog, struct cause cause)
{
    bool is_contention = cause.kind == CAUSE_CPU_CONTENTION, is_disk = cause.kind == CAUSE_DISK;
    uint64_t key[] = {map_pair(cause.kind, cause.ending),
                      map_pair(cause.link, cause.stack),
                      map_pair((uint32_t)cause.who.pid,
                               is_contention || !cause.link ? 0 : (uint32_t)cause.who.tid),
                      cause.who.pid ? 0 : (uintptr_t)cause.who.name,
                      (uintptr_t)cause.syscall,
                      is_disk ? 0 : (uintptr_t)cause.object};
    uint32_t index = intern_bytes(&ledger->cause_keys, key, sizeof key) - 1;
    if (is_contention) {
        struct rival *rival = table_at(&ledger->rivals, map_pair(index, (uint32_t)cause.who.tid));
        *rival = (struct rival){index, cause.who, rival->dur_ns + cause.dur_ns};
    }
    struct cause *sum = vec_at(&ledger->causes, index);
    uint64_t before_ns = sum->dur_ns;
    /* A file that takes nearly all of the time stays the one that is named. */
    if (is_disk && before_ns && cause.dur_ns / 20 < before_ns)
        cause.object = before_ns / 20 > cause.dur_ns && !(sum->object && strchr(sum->object, '*'))
                           ? sum->object
                           : objects_joined(catalog, sum->object, cause.object);
    *sum = cause;
    sum->dur_ns += before_ns;
    return index;
}

void ledger_sample(struct ledger *ledger, uint32_t cause, uint32_t stack, uint64_t cpu_ns)
{
    tallies_add(&ledger->samples, stack, cause, &(struct amount){.cost = cpu_ns});
}

static int by_cause(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    return ORDER(a->thread, b->thread) ?: ORDER(a->stack, b->stack);
}

/* A few stray samples say nothing of time that was otherwise not sampled. */
static uint32_t shared_stack(const struct rollup *rollup, uint64_t dur_ns, unsigned sixths)
{
    uint64_t sampled_ns = rollup->nodes.items[0].total.cost;
    const struct rollup_node *deepest = rollup->nodes.items;
    vec_each (node, &rollup->nodes)
        if (node->total.cost > sampled_ns - sampled_ns / 6 * (6 - sixths) &&
            node->depth > deepest->depth)
            deepest = node;
    return sampled_ns >= dur_ns / 3 && deepest->stack != STACK_CUT ? deepest->stack : 0;
}

static void place_samples(struct ledger *ledger, const struct catalog *catalog)
{
    struct rollup rollup = rollup_new(catalog);
    vec_sort(&ledger->samples, by_cause);
    vec_each (tally, &ledger->samples) {
        rollup_add(&rollup, tally->stack, &tally->amount);
        if (tally != vec_last(&ledger->samples) && tally[1].thread == tally->thread)
            continue;
        struct cause *cause = &ledger->causes.items[tally->thread];
        rollup_sum(&rollup);
        cause->stack = shared_stack(&rollup, cause->dur_ns, 4);
        cause->likely_stack = shared_stack(&rollup, cause->dur_ns, 3);
        rollup_clear(&rollup);
    }
    rollup_free(&rollup);
}

/* A process is named in place of its threads, unless one of them had the CPU for most of the time.
 */
static void name_rivals(struct ledger *ledger, const struct catalog *catalog)
{
    vec_each (cause, &ledger->causes) {
        if (cause->kind != CAUSE_CPU_CONTENTION || !cause->who.pid)
            continue;
        const char *process = catalog_process_name(catalog, cause->who.pid);
        cause->who = (struct party){*process ? process : cause->who.name, cause->who.pid, 0};
    }
    vec_each (rival, &ledger->rivals)
        if (rival->dur_ns > ledger->causes.items[rival->cause].dur_ns / 2)
            ledger->causes.items[rival->cause].who = rival->who;
}

static int largest_first(const void *left, const void *right)
{
    const struct cause *a = left, *b = right;
    return ORDER(b->dur_ns, a->dur_ns)
               ?: ORDER(a->link, b->link) ?: ORDER(a->kind, b->kind) ?: ORDER(a->stack, b->stack);
}

struct causes ledger_close(struct ledger *ledger, const struct catalog *catalog)
{
    place_samples(ledger, catalog);
    name_rivals(ledger, catalog);
    struct causes causes = ledger->causes;
    vec_sort(&causes, largest_first);
    while (causes.count && !vec_last(&causes)->dur_ns)
        causes.count--;
    intern_free(&ledger->cause_keys);
    intern_free(&ledger->link_keys);
    table_free(&ledger->samples);
    table_free(&ledger->rivals);
    *ledger = (struct ledger){0};
    return causes;
}
