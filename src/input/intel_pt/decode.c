#include "input/intel_pt/decode.h"

#include "base/progress.h"
#include "base/worker.h"
#include "input/intel_pt/flow.h"

#define JOB_SIZE (64 * KIB)
#define MAX_CACHED_BLOCKS (1 << 19)

struct job {
    size_t first, end; /* Periods. */
    uint64_t size;
    struct branch_run_list runs;
};

struct work {
    struct decoded *decoded;
    struct plan plan;
    VEC(struct job) jobs;
    atomic_size_t next_job;
    atomic_uint findings;
    struct progress progress;
};

static void take_jobs(void *context)
{
    struct work *work = context;
    struct block_cache blocks = {.code = work->decoded->code};
    for (size_t index; (index = work->next_job++) < work->jobs.count;) {
        struct job *job = &work->jobs.items[index];
        struct branch_log log = {.store = &work->decoded->store, .out = &job->runs};
        for (size_t i = job->first; i < job->end; i++) {
            if (blocks.count > MAX_CACHED_BLOCKS)
                block_cache_clear(&blocks);
            work->findings |= flow_decode(&work->plan, &work->plan.periods.items[i], &blocks, &log);
        }
        branch_log_finish(&log);
        progress_add(&work->progress, job->size);
    }
    block_cache_clear(&blocks);
}

static void do_work(struct work *work)
{
    for (size_t i = 0; i < work->plan.periods.count; i++) {
        if (!work->jobs.count || vec_last(&work->jobs)->size >= JOB_SIZE)
            vec_push(&work->jobs, (struct job){.first = i});
        vec_last(&work->jobs)->end = i + 1;
        vec_last(&work->jobs)->size += work->plan.periods.items[i].size;
    }
    progress_begin(&work->progress, "Decoding Intel PT", work->plan.size);
    worker_run_everywhere("pt-decode", work->jobs.count, take_jobs, work);
    progress_end(&work->progress);
}

/* Each trace with no timestamps ends where it is known to, and is squeezed if it would otherwise
 * begin before the capture or the thread's trace before it. Returns whether there was one. */
static bool place_untimed(struct decoded *decoded, const struct pt_capture *capture)
{
    struct branch_run *all = decoded->runs.items;
    size_t count = decoded->runs.count;
    struct map reached = {0}; /* By tid. */
    for (size_t first = 0, end; first < count; first = end) {
        uint64_t instructions = 0;
        for (end = first; end < count && !all[end].is_timed && all[end].trace == all[first].trace;)
            instructions += all[end++].instructions;
        if (end == first) {
            end++;
            continue;
        }
        uint64_t end_ns = capture->traces.items[all[first].trace].end_ns;
        uint64_t start_ns = map_number(&reached, (uint32_t)all[first].tid);
        start_ns = MAX(start_ns, MAX(capture->span.start_ns, 1));
        double pace = 1;
        if (end_ns && minus(end_ns, start_ns) < instructions)
            pace = (double)minus(end_ns, start_ns) / (double)instructions;
        else if (end_ns > start_ns)
            start_ns = end_ns - instructions;
        *vec_at(&decoded->paces, all[first].trace) = pace;
        for (size_t i = first; i < end; i++) {
            all[i].start_ns = start_ns;
            start_ns += (uint64_t)((double)all[i].instructions * pace);
        }
        map_set_number(&reached, (uint32_t)all[first].tid, start_ns);
    }
    bool has_untimed = reached.count;
    map_free(&reached);
    return has_untimed;
}

static int by_thread(const void *left, const void *right)
{
    const struct branch_run *a = left, *b = right;
    if (a->tid != b->tid)
        return ORDER(a->tid, b->tid);
    if (a->pid != b->pid)
        return ORDER(a->pid, b->pid);
    return a->timeslice_ns != b->timeslice_ns ? ORDER(a->timeslice_ns, b->timeslice_ns)
                                              : ORDER(a->serial, b->serial);
}

static void warn_of(const struct work *work, const struct raw_host *host)
{
    const struct pt_capture *capture = work->plan.capture;
    const struct pt_hardware *cpu = &capture->hardware;
    if (!work->plan.is_cpu_known && cpu->family)
        note_send(host->warnings,
                  "libipt does not know the CPU that was traced (family %u, model %u), so its "
                  "errata may not be worked around; a newer libipt may know it",
                  cpu->family, cpu->model);
    if (!work->plan.periods.count && capture->traces.count)
        note_send(host->warnings,
                  "the Intel PT trace has no sync point, so none of it can be decoded");
    else if (capture->is_per_core && work->plan.periods.count &&
             !(work->findings & FLOW_FOUND_THREAD))
        note_send(host->warnings,
                  "none of the per-core trace could be given to a thread; that takes "
                  "timestamps and context switches");
    if (work->findings & FLOW_SKIPPED_KERNEL)
        note_send(host->warnings,
                  "the kernel's code is not in the recording, so its calls are left out");
    if (*work->decoded->store.failure.text)
        note_send(host->warnings, "some calls are left out: %s", work->decoded->store.failure.text);
}

void decode_capture(struct decoded *decoded, struct pt_capture *capture,
                    const struct raw_host *host)
{
    *decoded = (struct decoded){.code = code_map_new(capture)};
    branch_store_init(&decoded->store);
    struct work work = {.decoded = decoded};
    plan_make(&work.plan, capture);
    do_work(&work);
    vec_each (job, &work.jobs) {
        vec_each (run, &job->runs) {
            run->serial = decoded->runs.count;
            vec_push(&decoded->runs, *run);
        }
        vec_free(&job->runs);
    }
    if (place_untimed(decoded, capture))
        note_send(host->warnings,
                  "the Intel PT trace has no timestamps, so its calls are laid out by their "
                  "instructions, and their times are not real");
    vec_sort(&decoded->runs, by_thread);
    warn_of(&work, host);
    vec_free(&work.jobs);
    plan_free(&work.plan);
}

void decoded_free(struct decoded *decoded)
{
    vec_each (run, &decoded->runs)
        free(run->bytes);
    vec_free(&decoded->runs);
    vec_free(&decoded->paces);
    branch_store_free(&decoded->store);
    code_map_free(decoded->code);
}
