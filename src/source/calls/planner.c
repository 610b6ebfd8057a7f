#include "source/calls/planner.h"

#include <elf.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/worker.h"
#include "code/process/module_cache.h"
#include "source/calls/call_format.h"
#include "source/calls/options.h"

#define MAX_PLANS 4096

struct plan_job {
    struct planner *planner;
    struct call_plan plan;
    atomic_bool is_made;
    bool is_collected;
};

struct planner {
    const struct source_config *config;
    const struct source_host *host;
    struct module_cache *modules;
    struct worker *worker;
    int fd;
    VEC(struct pattern) patterns;
    bool has_matched[MAX_PATTERNS];
    bool has_had_request;
    VEC(struct plan_job *) plans;
    size_t collected;
    uint32_t next_id; /* The worker's. */
};

static void add_patterns(struct planner *planner, const char *const *texts, bool are_exclusions)
{
    for (; *texts && planner->patterns.count < MAX_PATTERNS; texts++)
        pattern_parse(vec_at(&planner->patterns, planner->patterns.count), *texts, are_exclusions);
}

struct planner *planner_new(const struct source_config *config, const struct source_host *host)
{
    struct planner *planner = must_calloc(1, sizeof *planner);
    *planner = (struct planner){.config = config,
                                .host = host,
                                .modules = module_cache_new(),
                                .worker = worker_new("planner"),
                                .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .next_id = 1};
    add_patterns(planner, call_options_of(config)->chosen.items, false);
    add_patterns(planner, call_options_of(config)->excluded.items, true);
    return planner;
}

static void note_unmatched(const struct planner *planner)
{
    if (!planner->has_had_request) {
        source_note(planner->host, "no calls were traced, since the command did not load the "
                                   "tracer; it must be linked dynamically with glibc");
        return;
    }
    for (size_t i = 0; i < planner->patterns.count; i++) {
        const struct pattern *pattern = &planner->patterns.items[i];
        if (!planner->has_matched[i] && *pattern->text)
            source_note(planner->host, "%s'%s' fitted no function%s",
                        pattern->is_exclusion ? "--no-calls " : "--calls=", pattern->text,
                        pattern->is_exclusion ? " in a traced module"
                        : pattern->module
                            ? " in any module that was loaded"
                            : " in the executable; for a library, write LIBRARY:FUNCTION");
    }
}

void planner_free(struct planner *planner)
{
    worker_free(planner->worker);
    planner_collect(planner);
    note_unmatched(planner);
    vec_each (job, &planner->plans) {
        module_release((*job)->plan.module);
        call_plan_free(&(*job)->plan);
        free(*job);
    }
    vec_free(&planner->plans);
    vec_each (pattern, &planner->patterns)
        free(pattern->module);
    vec_free(&planner->patterns);
    module_cache_free(planner->modules);
    close(planner->fd);
    free(planner);
}

int planner_fd(const struct planner *planner)
{
    return planner->fd;
}

bool planner_wants_libraries(const struct planner *planner)
{
    vec_each (pattern, &planner->patterns)
        if (pattern->module && !pattern->is_exclusion)
            return true;
    return false;
}

static void make(void *context)
{
    struct plan_job *job = context;
    struct planner *planner = job->planner;
    job->plan.first_id = planner->next_id;
    call_plan_make(&job->plan);
    planner->next_id += (uint32_t)job->plan.counts[VERDICT_TRACED];
    job->is_made = true;
    eventfd_write(planner->fd, 1);
}

/* Fills in the patterns that fit, and returns whether they choose anything. */
static bool is_chosen(struct planner *planner, const char *path, const char *program,
                      struct call_plan *plan)
{
    bool is_in = false, is_out = false;
    for (size_t i = 0; i < planner->patterns.count; i++) {
        const struct pattern *pattern = &planner->patterns.items[i];
        if (!pattern_fits_module(pattern, path, program))
            continue;
        plan->patterns[plan->pattern_count++] = pattern;
        is_in |= !pattern->is_exclusion;
        is_out |= pattern->is_exclusion && pattern_fits_every_function(pattern);
        planner->has_matched[i] |= pattern_fits_every_function(pattern);
    }
    return is_in && !is_out;
}

static struct plan_job *find_or_start(struct planner *planner, const struct call_plan *plan)
{
    vec_each (known, &planner->plans)
        if ((*known)->plan.module == plan->module &&
            memcmp((*known)->plan.patterns, plan->patterns, sizeof plan->patterns) == 0)
            return *known;
    if (planner->plans.count == MAX_PLANS) {
        source_note(planner->host, "calls are traced in at most %d modules", MAX_PLANS);
        return NULL;
    }
    struct plan_job *job = must_calloc(1, sizeof *job);
    job->planner = planner;
    job->plan = *plan;
    module_retain(plan->module);
    vec_push(&planner->plans, job);
    worker_submit(planner->worker, make, job);
    return job;
}

struct module_scan {
    struct planner *planner;
    pid_t pid;
    const struct plan_request *request; /* NULL for all that is mapped. */
    struct wanted_plans *wanted;
    struct procfs_task task;
    uint64_t entry; /* AT_ENTRY, which identifies the executable when there is no request. */
};

static bool has_wanted(const struct wanted_plans *wanted, uint32_t module)
{
    vec_each (known, wanted)
        if (known->module == module)
            return true;
    return false;
}

static void plan_mapping(void *context, const struct mapped_file *file)
{
    struct module_scan *scan = context;
    struct planner *planner = scan->planner;
    const struct plan_request *request = scan->request;
    if (!mapping_has_file(file))
        return;
    struct module *module = module_cache_get(planner->modules, scan->pid, file);
    uint64_t bias = file->start - module_address_of(module, file->file_offset, file->size);
    uint32_t place = 0;
    while (request && place < request->count && request->biases[place] != bias)
        place++;
    bool is_loader = bias && bias == procfs_auxv(scan->pid, AT_BASE);
    if (request ? place == request->count || has_wanted(scan->wanted, place)
                : is_loader || strcmp(path_base(module->path), TRACER_FILE) == 0)
        return;
    bool is_executable =
        request ? request->has_executable && place == 0 : scan->entry - file->start < file->size;
    struct call_plan plan = {.module = module, .triggers = &planner->config->triggers};
    if (!is_chosen(planner, module->path, is_executable ? scan->task.name : NULL, &plan))
        return;
    struct plan_job *job = find_or_start(planner, &plan);
    if (job)
        vec_push(scan->wanted, (struct wanted_plan){job, place});
}

static void plan_process(struct module_scan scan)
{
    if (!procfs_task(scan.pid, scan.pid, &scan.task))
        return;
    procfs_mappings(scan.pid, plan_mapping, &scan);
    module_cache_sweep(scan.planner->modules);
}

void planner_request(struct planner *planner, pid_t pid, const struct plan_request *request,
                     struct wanted_plans *wanted)
{
    planner->has_had_request = true;
    plan_process(
        (struct module_scan){.planner = planner, .pid = pid, .request = request, .wanted = wanted});
}

static void claim(const struct planner *planner, const struct call_plan *plan)
{
    for (size_t i = 0; i < MAX_TRIGGERS; i++)
        if (plan->is_timed[i] && plan->fd >= 0)
            triggers_set_exact(planner->host->triggers, i);
}

void planner_plan_ahead(struct planner *planner, pid_t pid)
{
    struct wanted_plans wanted = {0};
    plan_process((struct module_scan){
        .planner = planner, .pid = pid, .wanted = &wanted, .entry = procfs_auxv(pid, AT_ENTRY)});
    worker_wait(planner->worker);
    planner_collect(planner);
    vec_each (item, &wanted)
        claim(planner, &item->job->plan);
    vec_free(&wanted);
}

static void describe_module(const struct planner *planner, const struct call_plan *plan,
                            const char *refusal)
{
    struct traced_module summary = {.path = plan->module->path,
                                    .method = plan->is_instrumented ? "instrumented" : "patched",
                                    .refusal = (char *)(refusal ?: "")};
    memcpy(summary.counts, plan->counts, sizeof summary.counts);
    info_set_traced_module(planner->host->info, &summary);
    if (refusal)
        source_note(planner->host, "the calls in %s are not traced: %s",
                    path_base(plan->module->path), refusal);
}

static void collect(struct planner *planner, struct call_plan *plan)
{
    const struct source_host *host = planner->host;
    if (plan->definition.count > RAW_MAX_SIZE)
        source_note(host, "the names of %s take over 32 MiB, so the last are left out",
                    path_base(plan->module->path));
    if (plan->fd >= 0)
        host->define(host->context,
                     &(struct raw_definition){CALL_FORMAT, plan->first_id, plan->definition.items,
                                              MIN(plan->definition.count, RAW_MAX_SIZE)});
    vec_free(&plan->definition);
    describe_module(planner, plan, plan->refusal);
    for (size_t i = 0; i < plan->pattern_count; i++)
        planner->has_matched[plan->patterns[i] - planner->patterns.items] |=
            plan->has_matched[i] || plan->refusal;
    for (size_t i = 0; i < MAX_TRIGGERS; i++)
        if (plan->why_not_timed[i])
            source_note(
                host, "the tracer cannot time %s in %s: %s; %s", plan->triggers->items[i].name,
                path_base(plan->module->path), plan->why_not_timed[i],
                triggers_is_exact(planner->host->triggers, i) ? "its calls there fire no trigger"
                                                              : "it is watched as without --calls");
}

void planner_collect(struct planner *planner)
{
    eventfd_read(planner->fd, &(eventfd_t){0});
    while (planner->collected < planner->plans.count &&
           planner->plans.items[planner->collected]->is_made) {
        struct plan_job *job = planner->plans.items[planner->collected++];
        collect(planner, &job->plan);
        job->is_collected = true;
    }
}

const struct call_plan *plan_job_result(const struct plan_job *job)
{
    return job->is_collected ? &job->plan : NULL;
}

void planner_take_result(struct planner *planner, struct plan_job *job, enum plan_result result)
{
    static const char *const refusals[PLAN_RESULT_END] = {
        [PLAN_SHADOW_STACK] = ("the program runs with a hardware shadow stack; turn that off with "
                               "GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK"),
        [PLAN_HAS_THREADS] = "the program had started threads before the tracer could run",
        [PLAN_NO_ROOM] = "the program has no memory to spare within 2 GiB of it",
        [PLAN_CODE_DIFFERS] = "its code in memory is not its file's, as under a debugger",
        [PLAN_NOT_WRITABLE] = "the system does not let the program change its own code",
    };
    const struct call_plan *plan = &job->plan;
    if (result == PLAN_APPLIED) {
        claim(planner, plan);
        return;
    }
    describe_module(planner, plan, refusals[result]);
    for (size_t i = 0; i < MAX_TRIGGERS; i++)
        if (plan->is_timed[i] && triggers_is_exact(planner->host->triggers, i))
            source_note(planner->host,
                        "so %s cannot fire its trigger there; record without --calls",
                        plan->triggers->items[i].name);
}
