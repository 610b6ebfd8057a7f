#include "source/intel_pt/collector.h"

#include <errno.h>

#include "base/file.h"
#include "base/units.h"

/* A snapshot's description must hold them all. */
#define MAX_TIMESLICES (1u << 20)
#define MAX_TIMESLICES_OF_CORE (1u << 17)

int pt_collector_open(struct pt_collector *collector, clockid_t clock, int epoll_fd,
                      struct error *err)
{
    *collector = (struct pt_collector){.epoll_fd = epoll_fd};
    if (!pt_pmu_find(&collector->pmu))
        return error_set(err, "this machine has no Intel PT (%s)", pt_pmu_absence());
    tsc_clock_open(&collector->tsc, clock);
    return 0;
}

void pt_collector_close(struct pt_collector *collector)
{
    pt_collector_remove_all(collector);
    tsc_clock_free(&collector->tsc);
}

void pt_collector_share(struct pt_collector *collector, struct pt_setup setup, uint64_t limit_bytes,
                        struct buffer_words words)
{
    collector->setup = setup;
    buffer_budget_free(&collector->budget);
    collector->budget = (struct buffer_budget){
        .words = words, .size_bytes = setup.size_bytes, .limit_bytes = limit_bytes};
}

int pt_collector_add_thread(struct pt_collector *collector, struct pt_thread_request request,
                            struct error *err)
{
    struct buffer_budget *budget = &collector->budget;
    if (!request.own_setup && !buffer_budget_take_thread(budget, request.tid)) {
        error_fill(err, false,
                   "another buffer of %s would pass the %s of %s; raise that, or lower %s",
                   format_size(budget->size_bytes).text, budget->words.limit_option,
                   format_size(budget->limit_bytes).text, budget->words.size_option);
        errno = ENOSPC;
        return -1;
    }
    struct aux_buffer buffer;
    struct aux_subject subject = {{.id = request.tid}, -1, request.waits_for_exec};
    if (aux_buffer_open(&buffer, collector->pmu.type, request.own_setup ?: &collector->setup,
                        subject, err) < 0) {
        buffer_budget_return_thread(budget, request.tid);
        return -1;
    }
    if (!collector->is_paused)
        aux_buffer_resume(&buffer);
    struct pt_thread *thread = must_calloc(1, sizeof *thread);
    *thread = (struct pt_thread){request.pid, request.tid, buffer};
    map_set_pointer(&collector->threads, (uint32_t)request.tid, thread);
    return 0;
}

void pt_collector_remove_thread(struct pt_collector *collector, pid_t tid)
{
    struct pt_thread *thread = pt_collector_thread(collector, tid);
    if (!thread)
        return;
    aux_buffer_close(&thread->buffer);
    buffer_budget_return_thread(&collector->budget, tid);
    map_remove(&collector->threads, (uint32_t)tid);
    free(thread);
}

void pt_collector_list_threads(const struct pt_collector *collector, struct pid_list *tids)
{
    map_each (entry, &collector->threads)
        vec_push(tids, (pid_t)entry->key);
    pid_list_sort(tids);
}

static int add_core(struct pt_collector *collector, struct event_target target, int cpu,
                    size_t max_timeslices, struct error *err)
{
    struct pt_core core = {.cpu = cpu};
    if (aux_buffer_open(&core.buffer, collector->pmu.type, &collector->setup,
                        (struct aux_subject){target, cpu, false}, err) < 0)
        return -1;
    if (switch_log_open(&core.switches, target, cpu, collector->tsc.clock, max_timeslices,
                        collector->epoll_fd) < 0) {
        error_fill(err, false, "cannot record the context switches of CPU %d: %m%s", cpu,
                   errno == EPERM ? "; raise the limit on locked memory (ulimit -l)" : "");
        aux_buffer_close(&core.buffer);
        return -1;
    }
    vec_push(&collector->cores, core);
    return 0;
}

int pt_collector_add_cores(struct pt_collector *collector, const struct pid_list *cpus,
                           const char *cgroup, struct error *err)
{
    if (buffer_budget_take_cores(&collector->budget, cpus->count, err) < 0) {
        errno = ENOSPC;
        return -1;
    }
    struct event_target target;
    int result = perf_target_cpus(&target, cgroup, err);
    for (size_t i = 0; i < cpus->count && result == 0; i++)
        result = add_core(collector, target, cpus->items[i],
                          MIN(MAX_TIMESLICES / cpus->count, MAX_TIMESLICES_OF_CORE), err);
    file_close(&target.id);
    if (result < 0) {
        pt_collector_remove_all(collector);
        errno = 0;
    } else if (!collector->is_paused) {
        pt_collector_resume(collector);
    }
    return result;
}

void pt_collector_remove_all(struct pt_collector *collector)
{
    map_each (entry, &collector->threads) {
        aux_buffer_close(&((struct pt_thread *)entry->pointer)->buffer);
        free(entry->pointer);
    }
    map_free(&collector->threads);
    vec_each (core, &collector->cores) {
        aux_buffer_close(&core->buffer);
        switch_log_close(&core->switches);
    }
    vec_free(&collector->cores);
    buffer_budget_free(&collector->budget);
    collector->budget.used_bytes = 0;
}

uint64_t pt_collector_drain(struct pt_collector *collector)
{
    uint64_t now_ns = clock_now_ns(collector->tsc.clock);
    vec_each (core, &collector->cores)
        switch_log_drain(&core->switches);
    if (!collector->is_paused)
        tsc_clock_tick(&collector->tsc, now_ns);
    return now_ns;
}

void pt_core_pause(struct pt_core *core)
{
    aux_buffer_pause(&core->buffer);
    switch_log_pause(&core->switches);
}

void pt_core_resume(struct pt_core *core)
{
    if (core->buffer.is_running)
        return;
    uint64_t before_ns = clock_now_ns(core->switches.attr.clockid);
    switch_log_drain(&core->switches);
    aux_buffer_resume(&core->buffer);
    switch_log_resume(&core->switches, (struct timeslice){before_ns, core->buffer.first_pid,
                                                          core->buffer.first_tid});
}

/* As far as is known: the records are a little behind. */
static struct aux_buffer *buffer_with(struct pt_collector *collector, pid_t tid)
{
    vec_each (core, &collector->cores) {
        switch_log_drain(&core->switches);
        if (core->switches.current.tid == tid)
            return &core->buffer;
    }
    struct pt_thread *thread = pt_collector_thread(collector, tid);
    return thread ? &thread->buffer : NULL;
}

void pt_collector_pause(struct pt_collector *collector, pid_t urgent_tid)
{
    if (collector->is_paused)
        return;
    collector->is_paused = true;
    struct aux_buffer *urgent = urgent_tid ? buffer_with(collector, urgent_tid) : NULL;
    if (urgent)
        aux_buffer_pause(urgent);
    map_each (entry, &collector->threads)
        aux_buffer_pause(&((struct pt_thread *)entry->pointer)->buffer);
    vec_each (core, &collector->cores)
        pt_core_pause(core);
    tsc_clock_read(&collector->tsc);
}

void pt_collector_resume(struct pt_collector *collector)
{
    collector->is_paused = false;
    tsc_clock_read(&collector->tsc);
    map_each (entry, &collector->threads)
        aux_buffer_resume(&((struct pt_thread *)entry->pointer)->buffer);
    vec_each (core, &collector->cores)
        pt_core_resume(core);
}
