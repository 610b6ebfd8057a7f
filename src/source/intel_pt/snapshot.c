#include "source/intel_pt/live_code.h"
#include "source/intel_pt/tracer.h"

struct copying {
    struct pt_tracer *tracer;
    struct pt_capture capture;
    VEC(uint8_t *) copies;
};

/* The buffer is paused. */
static void add_copy(struct copying *copying, struct aux_buffer *buffer, struct pt_trace trace)
{
    struct pt_tracer *tracer = copying->tracer;
    struct buffer bytes = {0};
    trace.end_ns = tracer->frozen_ns ?: clock_now_ns(tracer->config->clock);
    aux_buffer_read(buffer, &bytes);
    trace.bytes = bytes.items;
    trace.size = bytes.count;
    vec_push(&copying->copies, bytes.items);
    if (trace.size)
        vec_push(&copying->capture.traces, trace);
    tracer->was_obstructed |= buffer->was_obstructed;
}

static void add_threads(struct copying *copying)
{
    struct pt_collector *collector = &copying->tracer->collector;
    struct map ended_tids = {0};
    vec_each (ended, &copying->tracer->ended) {
        if (!ended->bytes.count)
            continue;
        vec_push(&copying->capture.traces,
                 (struct pt_trace){.pid = ended->pid,
                                   .tid = ended->tid,
                                   .follows_loss = map_number(&ended_tids, (uint32_t)ended->tid),
                                   .end_ns = ended->end_ns,
                                   .bytes = ended->bytes.items,
                                   .size = ended->bytes.count});
        map_set_number(&ended_tids, (uint32_t)ended->tid, 1);
    }
    struct pid_list tids = {0};
    pt_collector_list_threads(collector, &tids);
    vec_each (tid, &tids) {
        struct pt_thread *thread = pt_collector_thread(collector, *tid);
        aux_buffer_pause(&thread->buffer);
        add_copy(copying, &thread->buffer,
                 (struct pt_trace){.pid = thread->pid,
                                   .tid = *tid,
                                   .follows_loss = map_number(&ended_tids, (uint32_t)*tid)});
        if (!collector->is_paused)
            aux_buffer_resume(&thread->buffer);
    }
    vec_free(&tids);
    map_free(&ended_tids);
}

static void add_cores(struct copying *copying)
{
    struct pt_collector *collector = &copying->tracer->collector;
    vec_each (core, &collector->cores) {
        pt_core_pause(core);
        add_copy(copying, &core->buffer, (struct pt_trace){.cpu = (uint32_t)core->cpu});
        if (!collector->is_paused)
            pt_core_resume(core);
    }
}

/* The timeslice as far as it is the target's. The ids of other processes are not kept. */
static struct timeslice own_part(const struct pt_tracer *tracer, struct timeslice timeslice,
                                 uint64_t end_ns)
{
    bool is_launched = tracer->config->before_exec && timeslice.pid == tracer->config->pid;
    if (!pt_spaces_has(&tracer->spaces, timeslice.pid) ||
        (is_launched && end_ns <= tracer->exec_ns))
        return (struct timeslice){.time_ns = timeslice.time_ns};
    timeslice.time_ns = MAX(timeslice.time_ns, is_launched ? tracer->exec_ns : 0);
    return timeslice;
}

static void add_switches(const struct pt_tracer *tracer, const struct pt_core *core,
                         struct pt_capture *capture)
{
    const struct switch_log *log = &core->switches;
    pid_t last_tid = -1;
    for (size_t i = 0; i < log->timeslices.count; i++) {
        uint64_t end_ns =
            i + 1 < log->timeslices.count ? log->timeslices.items[i + 1].time_ns : UINT64_MAX;
        struct timeslice timeslice = own_part(tracer, log->timeslices.items[i], end_ns);
        if (timeslice.tid == last_tid)
            continue;
        last_tid = timeslice.tid;
        uint64_t perf_ns =
            tsc_clock_to_line(&tracer->collector.tsc, capture->conversion, timeslice.time_ns);
        vec_push(&capture->switches,
                 (struct pt_switch){perf_ns, (uint32_t)core->cpu, timeslice.pid, timeslice.tid});
    }
}

/* The core that the thread had last; -1 if none. */
static int64_t last_cpu_of(const struct pt_capture *capture, pid_t tid)
{
    const struct pt_switch *last = NULL;
    vec_each (change, &capture->switches)
        if (change->tid == tid && (!last || change->perf_ns > last->perf_ns))
            last = change;
    return last ? (int64_t)last->cpu : -1;
}

/* What is handed over first is the first to go when --memory is too small for all. */
static void put_last(struct pt_capture *capture, pid_t tid)
{
    int64_t cpu = last_cpu_of(capture, tid);
    for (size_t i = 0, left = capture->traces.count; left; left--) {
        struct pt_trace trace = capture->traces.items[i];
        if (capture->is_per_core ? trace.cpu != cpu : trace.tid != tid) {
            i++;
            continue;
        }
        vec_remove(&capture->traces, i, 1);
        vec_push(&capture->traces, trace);
    }
}

void snapshot_hand_over(struct pt_tracer *tracer)
{
    struct pt_collector *collector = &tracer->collector;
    struct copying copying = {.tracer = tracer};
    struct pt_capture *capture = &copying.capture;
    add_threads(&copying);
    add_cores(&copying);
    /* The mappings of all the code in those copies are in the ring by now. */
    uint64_t now_ns = tsc_clock_read(&collector->tsc);
    tracer->is_copying = true;
    follow_catch_up(tracer, now_ns);
    capture->hardware = collector->pmu.hardware;
    capture->hardware.config = collector->setup.config;
    capture->is_per_core = tracer_is_per_core(tracer);
    capture->span = (struct range){tracer->began_ns, now_ns};
    capture->conversion = tsc_clock_conversion(&collector->tsc);
    vec_each (pair, &collector->tsc.to_time.pairs)
        clock_map_add(&capture->clock, pair->ticks, pair->time_ns);
    vec_each (core, &collector->cores)
        add_switches(tracer, core, capture);
    if (tracer->trigger_tid)
        put_last(capture, tracer->trigger_tid);
    pt_spaces_describe(&tracer->spaces, capture);
    live_code_add_generated(capture);
    if (tracer->kernel)
        live_code_add_kernel(capture, tracer->kernel);

    if (tracer->was_obstructed)
        source_note(tracer->host, "the Intel PT trace has holes, because this CPU cannot trace "
                                  "while a hypervisor is active; stop the virtual machines");
    if (!pt_encode_capture(&tracer->encoder, capture, tracer->host))
        source_note(tracer->host,
                    "a part of the Intel PT trace is lost, because there was too much "
                    "to take in at once; lower --pt-size-limit");
    tracer->is_copying = false;
    pt_capture_free(capture);
    vec_each (copy, &copying.copies)
        free(*copy);
    vec_free(&copying.copies);
}
