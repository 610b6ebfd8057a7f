#include "analysis/groups.h"

static const char *const names[GROUPING_END] = {[BY_PROCESS] = "process",
                                                [BY_THREAD] = "thread",
                                                [BY_MODULE] = "module",
                                                [BY_CGROUP] = "cgroup"};

int grouping_parse(const char *name, enum grouping *by, struct error *err)
{
    for (*by = BY_PROCESS; *by < GROUPING_END; ++*by)
        if (strcasecmp(name, names[*by]) == 0)
            return 0;
    return error_usage(err, "cannot group by '%s'; choose " GROUPINGS, name);
}

const char *grouping_name(enum grouping by)
{
    return names[by];
}

static struct group *add_to(struct groups *groups, uint64_t key, const char *name,
                            struct amount more)
{
    struct group *group = table_at(groups, key);
    group->name = name && *name ? name : group->name ?: "[unknown]";
    amount_add(&group->amount, &more);
    return group;
}

static void add_threads(struct groups *groups, const struct totals *totals,
                        const struct tallies *sampled, const struct catalog *catalog,
                        bool by_process)
{
    if (tallies_get(sampled, 0, 0).count)
        add_to(groups, UINT64_MAX, "[idle]", tallies_get(sampled, 0, 0));
    vec_each (total, &totals->threads) {
        if (!total->thread)
            continue;
        const struct thread *thread = &catalog->threads.items[total->thread];
        struct group *group = add_to(groups, by_process ? (uint32_t)thread->pid : total->thread,
                                     by_process ? thread->process_name : thread->name,
                                     tallies_get(sampled, 0, total->thread));
        group->pid = thread->pid;
        group->tid = by_process ? 0 : thread->tid;
        group->threads++;
        for (unsigned state = 0; state < THREAD_STATE_END; state++)
            group->state_ns[state] += total->state_ns[state];
    }
}

static int by_cost(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    int order = ORDER(b->amount.cost, a->amount.cost)
                    ?: ORDER(b->state_ns[THREAD_RUNNING], a->state_ns[THREAD_RUNNING]);
    return order ?: ORDER(a->pid, b->pid) ?: ORDER(a->tid, b->tid) ?: strcmp(a->name, b->name);
}

struct groups groups_make(const struct totals *totals, const struct profile *profile,
                          const struct catalog *catalog, enum grouping by)
{
    struct groups groups = {0};
    if (by == BY_MODULE) {
        vec_each (tally, &profile->stacks) {
            const struct module_name *module = stack_module(catalog, tally->stack);
            add_to(&groups, (uintptr_t)module, module->path, tally->amount);
        }
    } else if (by == BY_CGROUP) {
        vec_each (cgroup, &profile->cgroups)
            add_to(&groups, (uintptr_t)cgroup->name, cgroup->name, cgroup->amount);
    } else {
        add_threads(&groups, totals, &profile->threads, catalog, by == BY_PROCESS);
    }
    vec_sort(&groups, by_cost);
    return groups;
}
