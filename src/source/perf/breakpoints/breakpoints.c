#include "source/perf/breakpoints/breakpoints.h"

#include <errno.h>

#include "base/file.h"

/* Enough for a return address. Only --on-call needs the whole stack. */
#define SMALL_STACK_COPY 8

void breakpoints_init(struct breakpoints *breakpoints, const struct source_config *config,
                      const struct source_host *host, const struct ring_set *ring_set)
{
    *breakpoints = (struct breakpoints){
        .config = config, .host = host, .tasks = target_tasks(host->target), .ring_set = ring_set};
    trigger_functions_init(&breakpoints->functions, &config->triggers, host->triggers,
                           breakpoints->tasks);
    triggers_claim_breakpoints(host->triggers, 2);
}

void site_release(struct site *site)
{
    if (--site->references)
        return;
    event_set_close(&site->events);
    function_reach_free(&site->reach);
    free(site);
}

static void site_list_free(struct site_list *sites)
{
    vec_each (site, sites)
        site_release(*site);
    vec_free(sites);
    free(sites);
}

void breakpoints_free(struct breakpoints *breakpoints)
{
    map_each (entry, &breakpoints->sites)
        site_list_free(entry->pointer);
    map_free(&breakpoints->sites);
    trigger_functions_free(&breakpoints->functions, "loaded");
}

static struct site_list *sites_of(struct breakpoints *breakpoints, pid_t pid)
{
    return map_object(&breakpoints->sites, (uint32_t)pid, sizeof(struct site_list));
}

static void forget_process(struct breakpoints *breakpoints, pid_t pid)
{
    struct site_list *sites = map_pointer(&breakpoints->sites, (uint32_t)pid);
    if (sites)
        site_list_free(sites);
    map_remove(&breakpoints->sites, (uint32_t)pid);
}

static struct perf_event_attr attr_at(const struct breakpoints *breakpoints, uint64_t address)
{
    struct perf_event_attr attr = breakpoints->ring_set->attr;
    attr.bp_addr = address;
    attr.sample_stack_user = SMALL_STACK_COPY;
    return attr;
}

int breakpoints_open_single(const struct breakpoints *breakpoints, struct event_set *events,
                            pid_t tid, uint64_t address)
{
    struct perf_event_attr attr = attr_at(breakpoints, address);
    attr.inherit = false;
    return event_set_attach(events, &attr, breakpoints->ring_set, tid);
}

/* The records are behind, so the threads are taken from /proc; and twice, for one born meanwhile.
 */
static int open_in_threads(const struct breakpoints *breakpoints, struct site *site, pid_t pid)
{
    struct perf_event_attr attr = attr_at(breakpoints, site->address);
    attr.disabled = breakpoints->triggers[site->trigger].is_off;
    if (breakpoints->config->triggers.items[site->trigger].type->subject == SUBJECT_ENTRY)
        attr.sample_stack_user = breakpoints->ring_set->attr.sample_stack_user;
    struct pid_list first = {0}, second = {0};
    int result = 0;
    procfs_threads(pid, &first);
    vec_each (tid, &first)
        if (result == 0 &&
            event_set_attach(&site->events, &attr, breakpoints->ring_set, *tid) < 0 &&
            errno != ESRCH)
            result = -1;
    if (result == 0)
        procfs_threads(pid, &second);
    vec_each (tid, &second)
        if (!pid_list_has(&first, *tid))
            event_set_attach(&site->events, &attr, breakpoints->ring_set, *tid);
    vec_free(&first);
    vec_free(&second);
    return result;
}

static void fail(struct breakpoints *breakpoints, size_t index, const struct module *module,
                 const char *why)
{
    struct error *failure = &breakpoints->triggers[index].failure;
    error_fill(failure, false, "cannot watch %s in %s: %s",
               breakpoints->config->triggers.items[index].name, path_base(module->path), why);
    if (breakpoints->is_checked)
        source_note(breakpoints->host, "%s", failure->text);
}

static void arm(struct breakpoints *breakpoints, pid_t pid, size_t index,
                const struct mapping *mapping, const struct symbol *symbol)
{
    uint64_t address = symbol->start + mapping->bias;
    if (address < mapping->start || address >= mapping->end)
        return;
    vec_each (known, sites_of(breakpoints, pid))
        if ((*known)->address == address && (*known)->trigger == index)
            return;
    if (symbol->flags & SYMBOL_RESOLVER) {
        fail(breakpoints, index, mapping->module,
             "it is one of several versions, picked at load time; name the "
             "version as a report shows it, or a function that calls it");
        return;
    }
    struct site *site = must_calloc(1, sizeof *site);
    *site = (struct site){.trigger = index, .address = address, .references = 1};
    if (open_in_threads(breakpoints, site, pid) < 0) {
        fail(breakpoints, index, mapping->module,
             errno == ENOSPC
                 ? "the CPU has only four hardware breakpoints, and each overload or copy takes "
                   "one; use "
                   "fewer triggers, or narrow the name with module:name or parameter types"
             : errno == ENOENT || errno == EOPNOTSUPP
                 ? "this machine has no hardware breakpoints; --on-busy needs none"
                 : strerror(errno));
        site_release(site);
        return;
    }
    site->armed_ns = clock_now_ns(breakpoints->config->clock);
    function_reach_find(&site->reach, mapping->module, ARCH_NATIVE,
                        (struct code_range){symbol->start, symbol->size});
    vec_push(sites_of(breakpoints, pid), site);
    breakpoints->functions.was_found[index] = true;
}

static void arm_mapping(struct breakpoints *breakpoints, pid_t pid, const struct mapping *mapping)
{
    struct symbol_list found = {0};
    for (size_t i = 0; i < MAX_TRIGGERS && mapping->module->fd >= 0; i++) {
        found.count = 0;
        if (trigger_functions_wants(&breakpoints->functions, i))
            function_query_find(&breakpoints->functions.queries[i], mapping->module, &found);
        vec_each (symbol, &found)
            arm(breakpoints, pid, i, mapping, symbol);
    }
    vec_free(&found);
}

static void arm_process(struct breakpoints *breakpoints, const struct process *process)
{
    vec_each (mapping, &process->code.space)
        arm_mapping(breakpoints, process->pid, mapping);
}

/* After dlclose, another library may take a function's address. */
static void drop_replaced(struct breakpoints *breakpoints, const struct process *process)
{
    struct site_list *sites = sites_of(breakpoints, process->pid);
    for (size_t i = sites->count; i--;) {
        struct site *site = sites->items[i];
        const struct mapping *mapping = address_space_find(&process->code.space, site->address);
        if (!mapping || mapping->module != site->reach.module ||
            site->address - mapping->bias != site->reach.ranges.items[0].start) {
            site_release(site);
            vec_remove(sites, i, 1);
        }
    }
}

static void inherit(struct breakpoints *breakpoints, const struct process *child, pid_t parent,
                    uint64_t time_ns)
{
    const struct site_list *sites = breakpoints_in(breakpoints, parent);
    if (!sites || breakpoints_in(breakpoints, child->pid))
        return;
    bool has_all = true;
    vec_each (site, sites) {
        if ((*site)->armed_ns < time_ns) {
            (*site)->references++;
            vec_push(sites_of(breakpoints, child->pid), *site);
        } else {
            has_all = false;
        }
    }
    if (!has_all)
        arm_process(breakpoints, child);
}

void breakpoints_follow(struct breakpoints *breakpoints, const struct task_change *change)
{
    const struct process *process = change->task->process;
    if (change->kind == TASK_EXEC || (change->kind == TASK_ENDED && process->thread_count == 1)) {
        forget_process(breakpoints, process->pid);
    } else if (change->kind == TASK_BORN && change->parent) {
        inherit(breakpoints, process, change->parent->pid, change->time_ns);
    } else if (change->has_new_space) {
        drop_replaced(breakpoints, process);
        arm_process(breakpoints, process);
    } else if (change->kind == TASK_MAPPED) {
        drop_replaced(breakpoints, process);
        arm_mapping(breakpoints, process->pid, change->mapping);
    }
}

int breakpoints_check(struct breakpoints *breakpoints, struct error *err)
{
    map_each (entry, &breakpoints->tasks->processes)
        arm_process(breakpoints, entry->pointer);
    breakpoints->is_checked = true;
    for (size_t i = 0; i < MAX_TRIGGERS; i++) {
        const struct error *failure = &breakpoints->triggers[i].failure;
        if (failure->text[0] && trigger_functions_wants(&breakpoints->functions, i))
            return error_set(err, "%s", failure->text);
    }
    return trigger_functions_check(&breakpoints->functions, err);
}

void breakpoints_switch(struct breakpoints *breakpoints, size_t index, bool on)
{
    struct function_trigger *trigger = &breakpoints->triggers[index];
    if (trigger->is_off != on)
        return;
    map_each (entry, &breakpoints->sites)
        vec_each (site, (const struct site_list *)entry->pointer)
            if ((*site)->trigger == index)
                event_set_enable(&(*site)->events, on);
    trigger->is_off = !on;
    trigger->on_since_ns = clock_now_ns(breakpoints->config->clock);
}
