#include "analysis/groups.h"

struct grouper {
    const struct summary *summary;
    const struct catalog *catalog;
    struct group_list list;
    struct map places;
};

static struct group *add_to(struct grouper *grouper, uint64_t key, const char *name,
                            struct sample_total more)
{
    size_t place = map_number(&grouper->places, key);
    if (!place)
        map_set_number(&grouper->places, key, place = grouper->list.count + 1);
    struct group *group = vec_at(&grouper->list, place - 1);
    group->name = name && *name ? name : group->name ?: "[unknown]";
    sample_total_add(&group->total, more);
    return group;
}

static void add_threads(struct grouper *grouper, bool by_process)
{
    const struct tallies *sampled = &grouper->summary->main->threads;
    if (tallies_get(sampled, 0).samples)
        add_to(grouper, UINT64_MAX, "[idle]", tallies_get(sampled, 0));
    vec_each (total, &grouper->summary->threads) {
        if (!total->thread)
            continue;
        const struct thread *thread = &grouper->catalog->threads.items[total->thread];
        struct group *group = add_to(grouper, by_process ? (uint32_t)thread->pid : total->thread,
                                     by_process ? thread->process_name : thread->name,
                                     tallies_get(sampled, total->thread));
        group->pid = thread->pid;
        group->tid = by_process ? 0 : thread->tid;
        group->threads++;
        for (unsigned state = 0; state < THREAD_STATE_END; state++)
            group->state_ns[state] += total->state_ns[state];
    }
}

static void by_process(struct grouper *grouper)
{
    add_threads(grouper, true);
}

static void by_thread(struct grouper *grouper)
{
    add_threads(grouper, false);
}

static void by_module(struct grouper *grouper)
{
    vec_each (stack, &grouper->summary->main->stacks) {
        const struct module_name *module = stack_module(grouper->catalog, (uint32_t)stack->key);
        add_to(grouper, (uintptr_t)module, module->path, stack->total);
    }
}

static void by_cgroup(struct grouper *grouper)
{
    vec_each (cgroup, &grouper->summary->main->cgroups)
        add_to(grouper, cgroup->key, (const char *)(uintptr_t)cgroup->key, cgroup->total);
}

static const struct {
    const char *name;
    void (*collect)(struct grouper *grouper);
} groupings[GROUPING_END] = {
    [BY_PROCESS] = {"process", by_process},
    [BY_THREAD] = {"thread", by_thread},
    [BY_MODULE] = {"module", by_module},
    [BY_CGROUP] = {"cgroup", by_cgroup},
};

int grouping_parse(const char *name, enum grouping *by, struct error *err)
{
    for (*by = BY_PROCESS; *by < GROUPING_END; ++*by)
        if (strcasecmp(name, groupings[*by].name) == 0)
            return 0;
    return error_usage(err, "cannot group by '%s'; choose " GROUPINGS, name);
}

const char *grouping_name(enum grouping by)
{
    return groupings[by].name;
}

static int by_cost(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    if (a->cost != b->cost)
        return ORDER(b->cost, a->cost);
    if (a->state_ns[THREAD_RUNNING] != b->state_ns[THREAD_RUNNING])
        return ORDER(b->state_ns[THREAD_RUNNING], a->state_ns[THREAD_RUNNING]);
    return ORDER(a->pid, b->pid) ?: ORDER(a->tid, b->tid) ?: strcmp(a->name, b->name);
}

struct group_list summary_groups(const struct summary *summary, const struct catalog *catalog,
                                 enum grouping by)
{
    struct grouper grouper = {.summary = summary, .catalog = catalog};
    groupings[by].collect(&grouper);
    map_free(&grouper.places);
    vec_each (group, &grouper.list)
        group->cost = profile_cost(summary->main, group->total);
    vec_sort(&grouper.list, by_cost);
    return grouper.list;
}
