#include "source/perf/breakpoints/breakpoints.h"

#include <errno.h>
#include <sys/resource.h>

#include "base/file.h"
#include "code/runtimes/go/go.h"

/* How much of the stack a hit copies: a return address, or a probe's arguments in its frame. Only
 * --on-call needs the whole stack. */
#define SMALL_STACK_COPY 8
#define FRAME_STACK_COPY 512

/* Other users of breakpoints give way within a few ticks. */
#define MOST_ATTEMPTS 5

#define ROTATION_NS (20 * MILLISECOND)

/* Besides its breakpoints, a trigger needs descriptors to read symbols and stacks. */
#define SPARE_DESCRIPTORS 4

void breakpoints_init(struct breakpoints *breakpoints, const struct source_config *config,
                      const struct source_host *host, const struct ring_set *ring_set)
{
    *breakpoints = (struct breakpoints){.config = config,
                                        .host = host,
                                        .options = source_options(config, &points_source_type),
                                        .tasks = target_tasks(host->target),
                                        .ring_set = ring_set};
    trigger_functions_init(&breakpoints->functions, &config->triggers, host->triggers,
                           breakpoints->tasks);
    breakpoints->functions.has_breakpoints = true;
    breakpoints->swaps = swaps_new(config, host);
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
    semaphores_free(&breakpoints->semaphores);
    swaps_free(breakpoints->swaps);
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
    semaphores_forget(&breakpoints->semaphores, pid);
}

struct perf_event_attr breakpoints_attr_at(const struct breakpoints *breakpoints, uint64_t address)
{
    struct perf_event_attr attr = breakpoints->ring_set->attr;
    attr.bp_addr = address;
    attr.sample_stack_user = SMALL_STACK_COPY;
    return attr;
}

static struct perf_event_attr attr_of(const struct breakpoints *breakpoints,
                                      const struct site *site)
{
    struct perf_event_attr attr = breakpoints_attr_at(breakpoints, site->address);
    uint32_t whole = breakpoints->ring_set->attr.sample_stack_user;
    attr.disabled = breakpoints->triggers[site->trigger].is_off;
    if (site->role == SITE_HIT)
        attr.sample_stack_user = whole;
    else if (site->role == SITE_BEGIN && breakpoints->options->label_count &&
             strpbrk(site->location.arguments ?: "", "(["))
        attr.sample_stack_user = MIN(FRAME_STACK_COPY, whole);
    return attr;
}

int breakpoints_open_single(const struct breakpoints *breakpoints, struct event_set *events,
                            pid_t tid, uint64_t address)
{
    struct perf_event_attr attr = breakpoints_attr_at(breakpoints, address);
    attr.inherit = false;
    return event_set_attach(events, &attr, breakpoints->ring_set, tid);
}

static void fail(struct breakpoints *breakpoints, size_t index, const struct module *module,
                 const char *why)
{
    struct error *failure = &breakpoints->triggers[index].failure;
    const struct trigger_spec *spec = &breakpoints->config->triggers.items[index];
    bool is_swap = spec->type->subject == SUBJECT_FRAME; /* Frames have other sources too. */
    error_fill(failure, false, "cannot watch %s in %s: %s",
               is_swap ? "a swap function" : spec->name, path_base(module->path), why);
    if (!is_swap)
        triggers_set_failed(breakpoints->host->triggers, index);
    if (breakpoints->is_checked || is_swap)
        source_note(breakpoints->host, "%s", failure->text);
}

/* The limit that it names leaves room for all of every thread's breakpoints. */
static struct error no_descriptors(const struct breakpoints *breakpoints)
{
    struct rlimit limit;
    struct error why;
    getrlimit(RLIMIT_NOFILE, &limit);
    size_t each = breakpoints->tasks->threads.count * breakpoints->ring_set->rings.count;
    error_fill(&why, false,
               "too many open files, since each breakpoint takes one for each thread and CPU, and "
               "the limit is %ju; raise it as root with: ulimit -n %ju",
               (uintmax_t)limit.rlim_cur,
               (uintmax_t)limit.rlim_cur + DEBUG_REGISTERS * each + SPARE_DESCRIPTORS);
    return why;
}

static const char *reason_for(int cause)
{
    if (cause == ENOSPC)
        return "a thread has only four hardware breakpoints, and each trigger takes at least one, "
               "or one for each place where its span begins or ends; use fewer triggers";
    if (cause == ENOENT || cause == EOPNOTSUPP)
        return "this machine has no hardware breakpoints; --on-stall and --on-busy need none";
    return strerror(cause);
}

static bool can_share(const struct breakpoints *breakpoints, const struct site *site)
{
    return (site->role == SITE_CALL || site->role == SITE_HIT) && breakpoints_can_move(breakpoints);
}

static bool has_armed_site(const struct site_list *sites, size_t trigger)
{
    vec_each (site, sites)
        if ((*site)->trigger == trigger && site_is_armed(*site))
            return true;
    return false;
}

static void note_crowding(struct breakpoints *breakpoints, const struct site *site)
{
    if (site->role == SITE_HIT)
        source_note(breakpoints->host,
                    "%s has more instances than there are hardware breakpoints, so they are "
                    "watched in turn, and a call of another is seen only if it is sampled or "
                    "blocks; name one with its template arguments or parameters",
                    breakpoints->config->triggers.items[site->trigger].name);
    breakpoints->triggers[site->trigger].is_crowded = true;
    triggers_set_partial(breakpoints->host->triggers, site->trigger);
}

/* Returns whether it got a breakpoint. */
static bool place(struct breakpoints *breakpoints, pid_t pid, struct site *site, bool is_needed)
{
    struct perf_event_attr attr = attr_of(breakpoints, site);
    int cause = breakpoint_open(&site->events, pid, &attr, breakpoints->ring_set) < 0 ? errno : 0;
    if (cause == ENOSPC && is_needed && breakpoints->is_checked &&
        ++site->attempts < MOST_ATTEMPTS) {
        breakpoints->is_short = true;
        return false;
    }
    site->placed_ns = clock_now_ns(breakpoints->config->clock);
    if (!cause)
        site->armed_ns = site->placed_ns;
    else if (is_needed && (cause == EMFILE || cause == ENFILE))
        fail(breakpoints, site->trigger, site->reach.module, no_descriptors(breakpoints).text);
    else if (is_needed)
        fail(breakpoints, site->trigger, site->reach.module, reason_for(cause));
    else
        note_crowding(breakpoints, site);
    return !cause;
}

static void claim(struct breakpoints *breakpoints, size_t count)
{
    int more = (int)MIN(count, DEBUG_REGISTERS) - (int)breakpoints->claimed_count;
    if (more <= 0)
        return;
    triggers_claim_breakpoints(breakpoints->host->triggers, more);
    breakpoints->claimed_count += (unsigned)more;
}

/* Shares out the breakpoints among a process's new sites: first those that a trigger cannot do
 * without. If they do not all fit, one stays free for timing returns. */
static void place_sites(struct breakpoints *breakpoints, pid_t pid)
{
    const struct site_list *sites = sites_of(breakpoints, pid);
    size_t armed_count = 0;
    bool times_calls = false;
    vec_each (item, sites) {
        struct site *site = *item;
        if (!site->placed_ns &&
            (!can_share(breakpoints, site) || !has_armed_site(sites, site->trigger)))
            place(breakpoints, pid, site, true);
        armed_count += site_is_armed(site);
        times_calls |= site->role == SITE_CALL;
    }
    size_t room = DEBUG_REGISTERS - (times_calls && sites->count > DEBUG_REGISTERS);
    vec_each (item, sites) {
        struct site *site = *item;
        if (site->placed_ns || !can_share(breakpoints, site) ||
            !has_armed_site(sites, site->trigger))
            continue;
        if (armed_count < room) {
            armed_count += place(breakpoints, pid, site, false);
        } else {
            site->placed_ns = clock_now_ns(breakpoints->config->clock);
            note_crowding(breakpoints, site);
        }
    }
    claim(breakpoints, sites->count + times_calls);
}

static const char *why_unusable(const struct location *location, enum site_role role)
{
    if (location->is_resolver)
        return "it is one of several versions, picked at load time; name the version as a report "
               "shows it, or a function that calls it";
    if (role == SITE_CALL &&
        (location->address != location->function.start || !location->function.size))
        return "no function starts at that address; time a span A..B from it instead";
    return NULL;
}

static void add_site(struct breakpoints *breakpoints, pid_t pid, const struct mapping *mapping,
                     size_t trigger, enum site_role role, struct location *location)
{
    const char *why_not = why_unusable(location, role);
    bool is_in_go = go_has_function(mapping->module, location->address);
    if (is_in_go)
        location->address = go_call_point(mapping->module, location->address);
    uint64_t address = location->address + mapping->bias;
    if (address < mapping->start || address >= mapping->end)
        return;
    if (breakpoints_site_at(breakpoints, pid, trigger, address))
        return;
    if (why_not) {
        fail(breakpoints, trigger, mapping->module, why_not);
        return;
    }
    struct site *site = must_calloc(1, sizeof *site);
    *site = (struct site){trigger,
                          role,
                          address,
                          *location,
                          .references = 1,
                          .is_in_go = is_in_go,
                          .armed_ns = NOT_ARMED};
    location->arguments = NULL;
    function_reach_find(&site->reach, mapping->module, ARCH_NATIVE, location->function);
    vec_push(sites_of(breakpoints, pid), site);
    if (location->semaphore && breakpoints->options->enables_probes)
        semaphores_add(&breakpoints->semaphores, pid, location->semaphore + mapping->bias,
                       mapping->module->path);
    else if (location->semaphore)
        triggers_set_hint(breakpoints->host->triggers, trigger,
                          "its probe has a semaphore, so the program may skip it without "
                          "--enable-probes");
}

static void add_sites(struct breakpoints *breakpoints, pid_t pid, const struct mapping *mapping,
                      size_t trigger, enum site_role role)
{
    struct trigger_functions *functions = &breakpoints->functions;
    struct location_list found = {0};
    point_find(&functions->points[trigger][role == SITE_END], mapping->module, &found);
    vec_each (location, &found) {
        add_site(breakpoints, pid, mapping, trigger, role, location);
        free(location->arguments);
    }
    (role == SITE_END ? functions->was_end_found : functions->was_found)[trigger] |=
        found.count > 0;
    vec_free(&found);
}

static void add_swap_sites(struct breakpoints *breakpoints, const struct process *process,
                           const struct mapping *mapping)
{
    uint64_t addresses[MAX_SWAP_FUNCTIONS];
    size_t count = swaps_find(breakpoints->swaps, process, mapping, addresses);
    int trigger = trigger_list_find(&breakpoints->config->triggers, SUBJECT_FRAME);
    for (size_t i = 0; i < count; i++)
        add_site(breakpoints, process->pid, mapping, (size_t)trigger, SITE_SWAP,
                 &(struct location){.address = addresses[i] - mapping->bias});
}

static bool ends_only_in(const struct site_list *sites, const struct site *begin)
{
    bool has_end = false;
    vec_each (end, sites) {
        if ((*end)->trigger != begin->trigger || (*end)->role != SITE_END)
            continue;
        if ((*end)->reach.module != begin->reach.module ||
            (*end)->location.function.start != begin->location.function.start)
            return false;
        has_end = true;
    }
    return has_end;
}

static void find_sites(struct breakpoints *breakpoints, const struct process *process,
                       const struct mapping *mapping)
{
    pid_t pid = process->pid;
    const struct trigger_list *triggers = &breakpoints->config->triggers;
    bool is_unread = mapping->module->path[0] == '/' &&
                     (mapping->module->fd < 0 || mapping->module->is_from_memory);
    for (size_t i = 0; i < triggers->count; i++) {
        const struct trigger_spec *spec = &triggers->items[i];
        if (!trigger_functions_wants(&breakpoints->functions, i))
            continue;
        add_sites(breakpoints, pid, mapping, i,
                  spec->end                              ? SITE_BEGIN
                  : spec->type->subject == SUBJECT_ENTRY ? SITE_HIT
                                                         : SITE_CALL);
        if (spec->end)
            add_sites(breakpoints, pid, mapping, i, SITE_END);
        if (is_unread && !file_has_room(SPARE_DESCRIPTORS))
            fail(breakpoints, i, mapping->module, no_descriptors(breakpoints).text);
    }
    add_swap_sites(breakpoints, process, mapping);
    const struct site_list *sites = sites_of(breakpoints, pid);
    vec_each (site, sites)
        if (!(*site)->placed_ns && (*site)->role == SITE_BEGIN)
            (*site)->holds_whole_span = ends_only_in(sites, *site);
    trigger_functions_publish(&breakpoints->functions);
}

static void arm_process(struct breakpoints *breakpoints, const struct process *process)
{
    vec_each (mapping, &process->code.space)
        find_sites(breakpoints, process, mapping);
    place_sites(breakpoints, process->pid);
}

/* After dlclose, another library may take a function's address. */
static void drop_replaced(struct breakpoints *breakpoints, const struct process *process)
{
    struct site_list *sites = sites_of(breakpoints, process->pid);
    for (size_t i = sites->count; i--;) {
        struct site *site = sites->items[i];
        const struct mapping *mapping = address_space_find(&process->code.space, site->address);
        if (!mapping || mapping->module != site->reach.module ||
            site->address - mapping->bias != site->location.address) {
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
    semaphores_inherit(&breakpoints->semaphores, parent, child->pid);
    bool has_all = true;
    vec_each (site, sites) {
        if ((*site)->placed_ns && (*site)->placed_ns < time_ns) {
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
    swaps_follow(breakpoints->swaps, change);
    if (change->kind == TASK_EXEC || (change->kind == TASK_ENDED && process->thread_count == 1)) {
        forget_process(breakpoints, process->pid);
    } else if (change->kind == TASK_BORN && change->parent) {
        inherit(breakpoints, process, change->parent->pid, change->time_ns);
    } else if (change->has_new_space) {
        drop_replaced(breakpoints, process);
        arm_process(breakpoints, process);
    } else if (change->kind == TASK_MAPPED) {
        drop_replaced(breakpoints, process);
        find_sites(breakpoints, process, change->mapping);
        place_sites(breakpoints, process->pid);
    }
}

int breakpoints_check(struct breakpoints *breakpoints, struct error *err)
{
    map_each (entry, &breakpoints->tasks->processes)
        arm_process(breakpoints, entry->pointer);
    semaphores_raise(&breakpoints->semaphores, breakpoints->host->notes);
    breakpoints->is_checked = true;
    for (size_t i = 0; i < breakpoints->config->triggers.count; i++) {
        const struct error *failure = &breakpoints->triggers[i].failure;
        if (!trigger_functions_wants(&breakpoints->functions, i))
            continue;
        if (failure->text[0])
            return error_set(err, "%s", failure->text);
        if (!file_has_room(SPARE_DESCRIPTORS)) {
            triggers_set_failed(breakpoints->host->triggers, i);
            return error_set(err, "cannot watch %s: %s",
                             breakpoints->config->triggers.items[i].name,
                             no_descriptors(breakpoints).text);
        }
    }
    return trigger_functions_check(&breakpoints->functions, err);
}

/* Older calls come first, and then sites that were used more lately. */
static bool has_stronger_claim(const struct site *a, const struct site *b)
{
    if (a->wanted_since_ns || b->wanted_since_ns)
        return a->wanted_since_ns - 1 < b->wanted_since_ns - 1;
    return a->role == SITE_HIT ? a->used_ns < b->used_ns : a->used_ns > b->used_ns;
}

/* Makes at most one move. For --on-call, a site's `used_ns` is when its last turn ended. */
static void move_breakpoint(struct breakpoints *breakpoints, const struct site_list *sites,
                            size_t trigger, bool is_next_turn)
{
    struct site *from = NULL, *to = NULL;
    vec_each (item, sites) {
        struct site *site = *item;
        if (site->trigger != trigger || !site->placed_ns)
            continue;
        if (!site_is_armed(site))
            to = !to || has_stronger_claim(site, to) ? site : to;
        else if (site->role == SITE_HIT)
            from = !from || site->armed_ns < from->armed_ns ? site : from;
        else
            from = !from || has_stronger_claim(from, site) ? site : from;
    }
    if (!from || !to ||
        (to->role == SITE_HIT ? !is_next_turn
                              : !to->wanted_since_ns || !has_stronger_claim(to, from)))
        return;
    struct perf_event_attr attr = attr_of(breakpoints, to);
    site_move_breakpoint(from, to, &attr);
    from->used_ns =
        from->role == SITE_HIT ? clock_now_ns(breakpoints->config->clock) : from->used_ns;
    to->armed_ns = clock_now_ns(breakpoints->config->clock);
}

void breakpoints_tick(struct breakpoints *breakpoints, uint64_t now_ns)
{
    semaphores_raise(&breakpoints->semaphores, breakpoints->host->notes);
    if (swaps_tick(breakpoints->swaps, now_ns)) {
        map_each (entry, &breakpoints->tasks->processes)
            arm_process(breakpoints, entry->pointer);
    }
    if (breakpoints->is_short) {
        breakpoints->is_short = false;
        map_each (entry, &breakpoints->tasks->processes)
            place_sites(breakpoints, (pid_t)entry->key);
    }
    bool is_next_turn = now_ns - breakpoints->rotated_ns >= ROTATION_NS, is_crowded = false;
    breakpoints->rotated_ns = is_next_turn ? now_ns : breakpoints->rotated_ns;
    for (size_t i = 0; i < breakpoints->config->triggers.count; i++) {
        if (!breakpoints->triggers[i].is_crowded)
            continue;
        is_crowded = true;
        map_each (entry, &breakpoints->sites)
            move_breakpoint(breakpoints, entry->pointer, i, is_next_turn);
    }
    if (!is_crowded)
        return;
    map_each (entry, &breakpoints->sites)
        vec_each (site, (const struct site_list *)entry->pointer)
            (*site)->wanted_since_ns = 0;
}

struct site *breakpoints_site_at(const struct breakpoints *breakpoints, pid_t pid, size_t index,
                                 uint64_t address)
{
    const struct site_list *sites = breakpoints_in(breakpoints, pid);
    for (size_t i = 0; sites && i < sites->count; i++)
        if (sites->items[i]->trigger == index && sites->items[i]->address == address)
            return sites->items[i];
    return NULL;
}

void breakpoints_close_for_now(struct breakpoints *breakpoints, size_t index,
                               const struct site_list *sites)
{
    breakpoints->triggers[index].is_closed = true;
    vec_each (site, sites) {
        event_set_close(&(*site)->events);
        (*site)->is_closed = true;
    }
}

/* Opens all of the trigger's closed sites, in each process that shares them, or else none. */
static bool reopen(struct breakpoints *breakpoints, size_t index)
{
    struct site_list closed = {0};
    bool is_open = true;
    map_each (entry, &breakpoints->sites) {
        vec_each (site, (const struct site_list *)entry->pointer) {
            if ((*site)->trigger != index || !(*site)->is_closed)
                continue;
            struct perf_event_attr attr = attr_of(breakpoints, *site);
            is_open = is_open && breakpoint_open(&(*site)->events, (pid_t)entry->key, &attr,
                                                 breakpoints->ring_set) == 0;
            (*site)->placed_ns = clock_now_ns(breakpoints->config->clock);
            vec_push(&closed, *site);
        }
    }
    breakpoints->triggers[index].is_closed = false;
    vec_each (site, &closed)
        (*site)->is_closed = false;
    if (!is_open)
        breakpoints_close_for_now(breakpoints, index, &closed);
    vec_free(&closed);
    return is_open;
}

void breakpoints_switch(struct breakpoints *breakpoints, size_t index, bool on)
{
    struct function_trigger *trigger = &breakpoints->triggers[index];
    if (trigger->is_off != on || (trigger->is_closed && !reopen(breakpoints, index)))
        return;
    map_each (entry, &breakpoints->sites)
        vec_each (site, (const struct site_list *)entry->pointer)
            if ((*site)->trigger == index)
                event_set_enable(&(*site)->events, on);
    trigger->is_off = !on;
    trigger->on_since_ns = clock_now_ns(breakpoints->config->clock);
}
