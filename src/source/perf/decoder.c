#include "source/perf/decoder.h"

#include "base/units.h"

void decoder_free(struct decoder *decoder)
{
    module_release(decoder->kernel);
    vec_free(&decoder->frames);
    vec_each (leaving, &decoder->leaving)
        vec_free(&leaving->frames);
    vec_free(&decoder->leaving);
}

static bool walk(const struct decoder *decoder, struct task *task, const struct perf_record *record,
                 const struct perf_event_attr *attr, struct frame_list *frames)
{
    frames->count = 0;
    for (struct cursor chain = record->sample.callchain; chain.left;) {
        uint64_t address = cursor_u64(&chain);
        if (address < (uint64_t)PERF_CONTEXT_MAX)
            vec_push(frames, (struct frame){decoder->kernel, address - (frames->count > 0), 0});
    }
    struct regs regs;
    struct stack_copy stack = perf_record_user_state(record, attr, decoder->arch, &regs);
    size_t kernel_depth = frames->count;
    bool complete = unwind(decoder->arch, &task->process->space, &regs, &stack, frames);
    task->is_in_exec &= frames->count == kernel_depth;
    /* Inside exec, and late in exit, there is no user stack: the kernel's frames are all there is.
     */
    return complete || (kernel_depth &&
                        (task->is_in_exec || record->sample.regs_abi == PERF_SAMPLE_REGS_ABI_NONE));
}

void decoder_sample(struct decoder *decoder, struct task *task, const struct perf_record *record,
                    const struct perf_event_attr *attr, uint32_t cpu)
{
    tasks_set_state(decoder->tasks, task, THREAD_RUNNING, cpu, NULL, record->time_ns);
    bool complete = walk(decoder, task, record, attr, &decoder->frames);
    struct raw_stack stack = {decoder->frames.items, (uint32_t)decoder->frames.count, complete};
    struct event event = task_event(task, EVENT_SAMPLE, record->time_ns);
    event.name = decoder->event_name;
    event.value = event.dur_ns = record->sample.period;
    event.raw_stack = &stack;
    if (!decoder->weight_is_time) {
        /* The kernel takes a while to find the cycle count that gives the rate, and until then
         * samples come fast. So each stands for the running time since the last, in whole
         * microseconds. */
        uint64_t cpu_ns = task->cpu_ns + minus(record->time_ns, task->since_ns);
        event.dur_ns = MIN(minus(cpu_ns, task->sampled_cpu_ns), 2 * decoder->period_ns) /
                       MICROSECOND * MICROSECOND;
        task->sampled_cpu_ns = cpu_ns;
    }
    sink_send(decoder->tasks->host->sink, &event);
}

void decoder_leaving(struct decoder *decoder, struct task *task, const struct perf_record *record,
                     const struct perf_event_attr *attr, uint32_t cpu)
{
    struct leaving_stack *leaving = vec_at(&decoder->leaving, cpu);
    leaving->tid = task->tid;
    leaving->complete = walk(decoder, task, record, attr, &leaving->frames);
}

static void decode_switch(struct decoder *decoder, struct task *task,
                          const struct perf_record *record, uint32_t cpu)
{
    struct leaving_stack *leaving = vec_at(&decoder->leaving, cpu);
    struct raw_stack stack = {leaving->frames.items, (uint32_t)leaving->frames.count,
                              leaving->complete};
    enum thread_state state = !(record->misc & PERF_RECORD_MISC_SWITCH_OUT) ? THREAD_RUNNING
                              : record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT
                                  ? THREAD_PREEMPTED
                                  : THREAD_BLOCKED;
    bool has_stack = state != THREAD_RUNNING && leaving->tid == task->tid;
    tasks_set_state(decoder->tasks, task, state, cpu, has_stack ? &stack : NULL, record->time_ns);
    leaving->tid = 0;
    decoder->switch_count += state != THREAD_RUNNING;
}

void decoder_sideband(struct decoder *decoder, const struct perf_record *record, uint32_t cpu)
{
    struct tasks *tasks = decoder->tasks;
    struct task *task = tasks_find(tasks, record->tid);
    if (record->type == PERF_RECORD_FORK)
        tasks_fork(tasks, record->parent_tid, record->pid, record->tid, record->time_ns);
    else if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC)
        tasks_exec(tasks, record->pid, record->name, cpu, record->time_ns);
    else if (task && record->type == PERF_RECORD_SWITCH)
        decode_switch(decoder, task, record, cpu);
    else if (task && record->type == PERF_RECORD_COMM)
        tasks_rename(tasks, task, record->name, record->time_ns);
    else if (task && record->type == PERF_RECORD_MMAP2)
        tasks_map(tasks, task, &record->file);
    else if (task && record->type == PERF_RECORD_EXIT)
        tasks_exit(tasks, task, record->time_ns);
}
