#include "report/triage/triage.h"

#include <pthread.h>
#include <stdatomic.h>

#include "analysis/causes/ledger.h"
#include "analysis/causes/sentence.h"
#include "analysis/spike.h"
#include "base/worker.h"
#include "event/plumbing.h"
#include "event/trigger.h"

#define MOST_READERS 8

/* Chance decides how deep the samples of a spike agree, by about this many frames. */
#define DEPTH_WAVERS_BY 3

struct reading {
    struct triage *triage;
    char *const *paths;
    atomic_size_t next;
    pthread_mutex_t catalog_lock;
};

static const char *keep(struct catalog *catalog, const char *text)
{
    return text ? catalog_text(catalog, text) : NULL;
}

static void keep_spike(struct snapshot *snapshot, struct catalog *catalog,
                       const struct input *input, const struct spike *spike)
{
    const struct event *trigger = &spike->trigger;
    struct labels labels = trigger_labels(trigger);
    for (uint32_t i = 0; i < labels.count; i++)
        labels.items[i].name = keep(catalog, labels.items[i].name);
    snapshot->labels =
        (struct args){catalog_args(catalog, labels.items, labels.count), labels.count};
    snapshot->summary = keep(catalog, spike->summary);
    snapshot->trigger_kind = keep(catalog, trigger->trigger.kind);
    snapshot->trigger_name = keep(catalog, trigger->trigger.name);
    snapshot->trigger_function =
        catalog->stacks.items[catalog_adopt_stack(catalog, input->catalog, trigger->stack)]
            .function;
    snapshot->start_ns = trigger_span(trigger).start_ns;
    snapshot->dur_ns = trigger->dur_ns;
    snapshot->tid = trigger->tid;
    snapshot->triggers_from_ns = input->info.triggers_from_ns;
    snapshot->end_ns = input->info.end_ns;
    snapshot->unix_ns = clock_to_other(input->info.wall, snapshot->start_ns);
    snapshot->key = spike_key(input->catalog, spike);
    const struct cause *cause = &spike->cause;
    snapshot->cause = (struct cause){
        .kind = cause->kind,
        .ending = cause->ending,
        .who.name = keep(catalog, cause->who.name),
        .stack = catalog_adopt_stack(catalog, input->catalog, cause->stack),
        .likely_stack = catalog_adopt_stack(catalog, input->catalog, cause->likely_stack),
        .waited_on = cause->waited_on,
        .syscall = keep(catalog, cause->syscall),
        .object = keep(catalog, cause->object),
    };
}

/* A refusal is shown after its file's name, so it need not begin with that. */
static const char *without_path(const char *message, const char *path)
{
    size_t length = strlen(path);
    return strncmp(message, path, length) == 0 && strncmp(message + length, " is ", 4) == 0
               ? message + length + 4
               : message;
}

static void read_snapshots(void *context)
{
    struct reading *reading = context;
    struct triage *triage = reading->triage;
    for (size_t i; (i = reading->next++) < triage->snapshots.count;) {
        struct error err = {0};
        struct spike spike = {0};
        struct input *input = input_open(reading->paths[i], true, &err);
        const char *refusal = !input || spike_read(input, &spike, &err) < 0
                                  ? without_path(err.text, reading->paths[i])
                              : input->is_damaged ? "damaged or cut off"
                                                  : NULL;
        pthread_mutex_lock(&reading->catalog_lock);
        struct snapshot *snapshot = &triage->snapshots.items[i];
        snapshot->file = keep(triage->catalog, reading->paths[i]);
        snapshot->refusal = keep(triage->catalog, refusal);
        if (!refusal && spike.trigger.type)
            keep_spike(snapshot, triage->catalog, input, &spike);
        pthread_mutex_unlock(&reading->catalog_lock);
        if (input)
            input_close(input);
    }
}

/* Two stretches of running are alike if one's stack is the start of the other's, and says more than
 * the trigger does. The deeper must be only a little deeper, or have half of the other's time too.
 */
static bool runs_alike(const struct catalog *catalog, const struct snapshot *a,
                       const struct snapshot *b)
{
    if (a->cause.kind != CAUSE_RUNNING || b->cause.kind != CAUSE_RUNNING)
        return false;
    uint32_t x = stack_own_part(catalog, a->cause.stack),
             y = stack_own_part(catalog, b->cause.stack);
    uint32_t common = catalog_common_stack(catalog, x, y);
    const struct stack_node *nodes = catalog->stacks.items;
    if (!common || (common != x && common != y) || nodes[common].function == a->trigger_function)
        return false;
    uint32_t reached = common == x ? catalog_common_stack(catalog, y, a->cause.likely_stack)
                                   : catalog_common_stack(catalog, x, b->cause.likely_stack);
    return MAX(nodes[x].depth, nodes[y].depth) <=
           MAX(nodes[common].depth, nodes[reached].depth) + DEPTH_WAVERS_BY;
}

static struct cause_group *group_for(struct triage *triage, const struct snapshot *snapshot)
{
    vec_each (group, &triage->groups) {
        const struct snapshot *first = group->snapshots.items[0];
        if (first->key == snapshot->key || runs_alike(triage->catalog, first, snapshot))
            return group;
    }
    vec_push(&triage->groups, (struct cause_group){snapshot->cause, .first_unix_ns = UINT64_MAX});
    return vec_last(&triage->groups);
}

static void add_to_group(struct triage *triage, const struct snapshot *snapshot)
{
    struct catalog *catalog = triage->catalog;
    struct cause_group *group = group_for(triage, snapshot);
    vec_push(&group->snapshots, snapshot);
    group->cause.object = objects_joined(catalog, group->cause.object, snapshot->cause.object);
    if (snapshot->key != group->snapshots.items[0]->key)
        group->cause.stack =
            catalog_common_stack(catalog, group->cause.stack, snapshot->cause.stack)
                ?: group->cause.stack;
    group->first_unix_ns = MIN(group->first_unix_ns, snapshot->unix_ns);
    group->last_unix_ns = MAX(group->last_unix_ns, snapshot->unix_ns);
    triage->first_unix_ns = MIN(triage->first_unix_ns ?: UINT64_MAX, snapshot->unix_ns);
    triage->last_unix_ns = MAX(triage->last_unix_ns, snapshot->unix_ns);
}

static int longest_first(const void *left, const void *right)
{
    const struct snapshot *a = *(const struct snapshot *const *)left,
                          *b = *(const struct snapshot *const *)right;
    return ORDER(b->dur_ns, a->dur_ns) ?: ORDER(a, b);
}

static int largest_first(const void *left, const void *right)
{
    const struct cause_group *a = left, *b = right;
    return ORDER(b->snapshots.count, a->snapshots.count)
               ?: longest_first(a->snapshots.items, b->snapshots.items);
}

static int same_spike(const struct snapshot *a, const struct snapshot *b)
{
    return ORDER(a->start_ns, b->start_ns) ?: ORDER(a->tid, b->tid) ?: strcmp(a->trigger_name, b->trigger_name);
}

/* Of the files that have one spike, the first is the one that was saved for it. */
static int by_spike(const void *left, const void *right)
{
    const struct snapshot *a = *(struct snapshot *const *)left,
                          *b = *(struct snapshot *const *)right;
    return same_spike(a, b) ?: ORDER(b->triggers_from_ns, a->triggers_from_ns) ?: longest_first(left, right);
}

/* A dump, or the file that ends a recording, also has the triggers of the snapshots before it. */
static void find_repeats(struct snapshot **spikes, size_t count)
{
    for (size_t i = 1, first = 0; i < count; i++) {
        first = same_spike(spikes[first], spikes[i]) ? i : first;
        spikes[i]->is_repeat = spikes[i]->end_ns != spikes[first]->end_ns ||
                               spikes[i]->triggers_from_ns != spikes[first]->triggers_from_ns;
    }
}

struct triage triage_find(char *const *paths, size_t count)
{
    struct triage triage = {.catalog = catalog_new()};
    vec_at(&triage.snapshots, count - 1);
    struct reading reading = {&triage, paths, .catalog_lock = PTHREAD_MUTEX_INITIALIZER};
    worker_run_everywhere("triage", MIN(count, MOST_READERS), read_snapshots, &reading);

    VEC(struct snapshot *) spikes = {0};
    vec_each (snapshot, &triage.snapshots) {
        triage.read_count += !snapshot->refusal;
        triage.quiet_count += !snapshot->refusal && !snapshot->summary;
        if (snapshot->summary)
            vec_push(&spikes, snapshot);
    }
    vec_sort(&spikes, by_spike);
    find_repeats(spikes.items, spikes.count);
    vec_sort(&spikes, longest_first);
    vec_each (spike, &spikes) {
        triage.repeat_count += (*spike)->is_repeat;
        if (!(*spike)->is_repeat)
            add_to_group(&triage, *spike);
    }
    vec_free(&spikes);
    vec_each (group, &triage.groups) {
        const struct snapshot *first = group->snapshots.items[0];
        group->kind = first->dur_ns ? cause_kind_name(group->cause.kind) : first->trigger_kind;
        group->cause.phrase =
            first->dur_ns ? cause_alone(triage.catalog, &group->cause) : first->summary;
    }
    vec_sort(&triage.groups, largest_first);
    return triage;
}

void triage_free(struct triage *triage)
{
    vec_each (group, &triage->groups)
        vec_free(&group->snapshots);
    vec_free(&triage->groups);
    vec_free(&triage->snapshots);
    catalog_free(triage->catalog);
}
