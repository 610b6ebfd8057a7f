#include "source/calls/planner.h"

#include <elf.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/worker.h"
#include "code/process/module_cache.h"
#include "source/calls/call_format.h"
#include "source/calls/options.h"

/* The recording keeps the names of each module's functions until it ends. */
#define MAX_PLANS 4096
#define MAX_NAME_BYTES (128 * MIB)

/* Beyond these, the plans that were used longest ago are dropped, to be made again on demand. */
#define MAX_CACHED_PLANS 256
#define MAX_CACHED_BYTES (64 * MIB)

/* What tells a file from any other, and from itself once it has been written to. */
struct file_identity {
    uint64_t device, inode;
    int64_t size, seconds, nanoseconds;
};

struct plan_job {
    struct planner *planner;
    struct file_identity file;
    char *path;
    const struct pattern *patterns[MAX_PATTERNS]; /* A copy that the worker leaves alone. */
    struct call_plan plan; /* It has its module only until it is collected. */
    atomic_bool is_made;
    bool is_collected, is_dropped;
    bool has_names; /* The recording has those of the plan's functions. */
    unsigned users;
    uint64_t last_use;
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
    VEC(struct plan_job *) plans, unfinished;
    uint64_t use_count, name_bytes, cached_bytes, cached_count;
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
        free((*job)->path);
        call_plan_free(&(*job)->plan);
        free(*job);
    }
    vec_free(&planner->plans);
    vec_free(&planner->unfinished);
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

/* Forgets all that call_plan_make() has filled in. */
static void reset(struct call_plan *plan)
{
    struct call_plan fresh = {.module = plan->module,
                              .pattern_count = plan->pattern_count,
                              .triggers = plan->triggers,
                              .first_id = plan->first_id};
    memcpy(fresh.patterns, plan->patterns, sizeof fresh.patterns);
    call_plan_free(plan);
    *plan = fresh;
}

static void make(void *context)
{
    struct plan_job *job = context;
    struct planner *planner = job->planner;
    struct call_plan *plan = &job->plan;
    if (job->has_names) {
        /* It keeps its ids, unless a debug file that came meanwhile has changed its functions. */
        uint64_t counts[VERDICT_END];
        memcpy(counts, plan->counts, sizeof counts);
        reset(plan);
        call_plan_make(plan);
        job->has_names = memcmp(counts, plan->counts, sizeof counts) == 0;
        if (!job->has_names)
            reset(plan);
    }
    if (!job->has_names) {
        plan->first_id = planner->next_id;
        call_plan_make(plan);
        planner->next_id += (uint32_t)plan->counts[VERDICT_TRACED];
    }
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

static void start(struct planner *planner, struct plan_job *job, struct module *module)
{
    job->plan.module = module_retain(module);
    job->is_made = job->is_collected = job->is_dropped = false;
    vec_push(&planner->unfinished, job);
    worker_submit(planner->worker, make, job);
}

static struct plan_job *find_or_start(struct planner *planner, const struct call_plan *plan,
                                      const struct mapped_file *mapped)
{
    struct module *module = plan->module;
    struct file_identity file = {.device = mapped->device, .inode = mapped->inode};
    if (!module->is_from_memory)
        file = (struct file_identity){mapped->device, mapped->inode, module->file_size,
                                      module->file_time.tv_sec, module->file_time.tv_nsec};
    vec_each (known, &planner->plans) {
        struct plan_job *job = *known;
        if (memcmp(&job->file, &file, sizeof file) != 0 ||
            memcmp(job->patterns, plan->patterns, sizeof plan->patterns) != 0)
            continue;
        if (job->is_dropped)
            start(planner, job, module);
        return job;
    }
    if (planner->plans.count == MAX_PLANS || planner->name_bytes >= MAX_NAME_BYTES) {
        source_note(planner->host,
                    "calls are traced in at most %d modules, with 128 MiB of names, so later ones "
                    "run untraced; give --calls a narrower pattern",
                    MAX_PLANS);
        return NULL;
    }
    struct plan_job *job = must_calloc(1, sizeof *job);
    *job = (struct plan_job){
        .planner = planner, .file = file, .path = must_strdup(module->path), .plan = *plan};
    memcpy(job->patterns, plan->patterns, sizeof job->patterns);
    vec_push(&planner->plans, job);
    start(planner, job, module);
    return job;
}

void wanted_plans_free(struct wanted_plans *wanted)
{
    vec_each (item, wanted)
        item->job->users--;
    vec_free(wanted);
}

/* A program may run from a memfd, or load a library from one. */
static bool may_be_module(const struct mapped_file *file)
{
    static const char memfd[] = "/memfd:", plan[] = "/memfd:" PLAN_MEMFD_NAME;
    return mapping_has_file(file) || (strncmp(file->path, memfd, strlen(memfd)) == 0 &&
                                      strncmp(file->path, plan, strlen(plan)) != 0);
}

/* The tracer, and the sampler's library, which runs in a signal handler. */
static bool is_our_preload(const char *path)
{
    return strncmp(path_base(path), "librearview-", strlen("librearview-")) == 0;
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
    if (!may_be_module(file))
        return;
    struct module *module = module_cache_get(planner->modules, scan->pid, file);
    uint64_t bias = file->start - module_address_of(module, file->file_offset, file->size);
    uint32_t place = 0;
    while (request && place < request->count && request->biases[place] != bias)
        place++;
    bool is_loader = bias && bias == procfs_auxv(scan->pid, AT_BASE);
    if (is_our_preload(module->path) ||
        (request ? place == request->count || has_wanted(scan->wanted, place) : is_loader))
        return;
    bool is_executable =
        request ? request->has_executable && place == 0 : scan->entry - file->start < file->size;
    struct call_plan plan = {.module = module, .triggers = &planner->config->triggers};
    if (!is_chosen(planner, module->path, is_executable ? scan->task.name : NULL, &plan))
        return;
    struct plan_job *job = find_or_start(planner, &plan, file);
    if (!job)
        return;
    job->users++;
    job->last_use = ++planner->use_count;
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
    wanted_plans_free(&wanted);
}

static void describe_module(const struct planner *planner, const struct plan_job *job,
                            const char *refusal)
{
    const struct call_plan *plan = &job->plan;
    struct traced_module summary = {.path = job->path,
                                    .method = plan->is_instrumented ? "instrumented" : "patched",
                                    .refusal = (char *)(refusal ?: "")};
    memcpy(summary.counts, plan->counts, sizeof summary.counts);
    info_set_traced_module(planner->host->info, &summary);
    if (refusal)
        source_note(planner->host, "the calls in %s are not traced: %s", path_base(job->path),
                    refusal);
}

static void collect(struct planner *planner, struct plan_job *job)
{
    struct call_plan *plan = &job->plan;
    const struct source_host *host = planner->host;
    if (plan->definition.count > RAW_MAX_SIZE)
        source_note(host, "the names of %s take over 32 MiB, so the last are left out",
                    path_base(plan->module->path));
    if (plan->fd >= 0 && !job->has_names) {
        planner->name_bytes += MIN(plan->definition.count, RAW_MAX_SIZE);
        host->define(host->context,
                     &(struct raw_definition){CALL_FORMAT, plan->first_id, plan->definition.items,
                                              MIN(plan->definition.count, RAW_MAX_SIZE)});
    }
    job->has_names = plan->fd >= 0;
    vec_free(&plan->definition);
    describe_module(planner, job, plan->refusal);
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

static void trim_cache(struct planner *planner)
{
    while (planner->cached_count > MAX_CACHED_PLANS || planner->cached_bytes > MAX_CACHED_BYTES) {
        struct plan_job *oldest = NULL;
        vec_each (job, &planner->plans)
            if ((*job)->is_collected && (*job)->plan.fd >= 0 && !(*job)->users &&
                (!oldest || (*job)->last_use < oldest->last_use))
                oldest = *job;
        if (!oldest)
            return;
        planner->cached_count--;
        planner->cached_bytes -= oldest->plan.size;
        call_plan_free(&oldest->plan);
        oldest->is_dropped = true;
    }
}

void planner_collect(struct planner *planner)
{
    eventfd_read(planner->fd, &(eventfd_t){0});
    while (planner->unfinished.count && planner->unfinished.items[0]->is_made) {
        struct plan_job *job = planner->unfinished.items[0];
        vec_remove(&planner->unfinished, 0, 1);
        collect(planner, job);
        module_release(job->plan.module);
        job->plan.module = NULL;
        job->is_collected = true;
        planner->cached_count += job->plan.fd >= 0;
        planner->cached_bytes += job->plan.fd >= 0 ? job->plan.size : 0;
    }
    trim_cache(planner);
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
    describe_module(planner, job, refusals[result]);
    for (size_t i = 0; i < MAX_TRIGGERS; i++)
        if (plan->is_timed[i] && triggers_is_exact(planner->host->triggers, i))
            source_note(planner->host,
                        "so %s cannot fire its trigger there; record without --calls",
                        plan->triggers->items[i].name);
}
