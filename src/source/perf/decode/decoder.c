#include "source/perf/decode/decoder.h"

#include "source/ebpf/records.h"

void decoder_free(struct decoder *decoder)
{
    module_release(decoder->kernel);
    write_watches_free(decoder->watches);
    vec_free(&decoder->frames);
    sample_details_free(&decoder->details);
    vec_each (switch_out, &decoder->switch_out)
        vec_free(&switch_out->frames);
    vec_free(&decoder->switch_out);
}

static uint64_t context_of(const struct perf_record *record)
{
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_USER || mode == PERF_RECORD_MISC_CPUMODE_UNKNOWN)
        return (uint64_t)PERF_CONTEXT_USER;
    return (uint64_t)(mode == PERF_RECORD_MISC_KERNEL ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_GUEST);
}

struct raw_stack decoder_walk(const struct decoder *decoder, const struct task *task,
                              const struct perf_record *record, const struct perf_event_attr *attr,
                              struct frame_list *frames)
{
    const struct perf_sample *sample = &record->sample;
    struct stack_capture capture = {
        .arch = decoder->arch,
        .tid = task->tid,
        .time_ns = record->time_ns,
        .may_lack_user_stack = task->is_in_exec || sample->regs_abi == PERF_SAMPLE_REGS_ABI_NONE,
        .callchain = sample->callchain,
        .ip = attr->sample_type & PERF_SAMPLE_IP ? &sample->ip : NULL,
        .context = context_of(record),
        .kernel = decoder->kernel,
        .watches = decoder->watches,
    };
    if (attr->type == PERF_TYPE_SOFTWARE) { /* Only eBPF gives those raw data. */
        capture.runtime_frames = sample->raw;
        cursor_take(&capture.runtime_frames, EBPF_FRAMES_AT);
    }
    struct regs regs;
    struct stack_copy copy;
    if (attr->sample_type & PERF_SAMPLE_STACK_USER) {
        if (sample->regs_abi == PERF_SAMPLE_REGS_ABI_32 && capture.arch->narrow)
            capture.arch = capture.arch->narrow;
        copy = perf_record_user_state(record, attr, capture.arch, &regs);
        capture.regs = &regs;
        capture.copy = &copy;
        capture.is_copy_short = copy.size < attr->sample_stack_user;
    }
    return stack_walk(&task->process->code, &capture, frames);
}

void decoder_sample(struct decoder *decoder, struct task *task, const struct perf_record *record,
                    const struct sampled_event *sampled, struct sample_hints hints)
{
    tasks_set_state(decoder->tasks, task, THREAD_RUNNING, hints.cpu, NULL, record->time_ns);
    struct raw_stack stack =
        hints.stack ? *hints.stack
                    : decoder_walk(decoder, task, record, &sampled->attr, &decoder->frames);
    if (task->is_in_exec && stack.depth && !stack.frames[stack.depth - 1].module->is_kernel)
        task->is_in_exec = false;
    struct event event = task_event(task, EVENT_SAMPLE, record->time_ns);
    event.sample.name = sampled->name;
    event.sample.weight = record->sample.period;
    event.sample.cpu_ns = sample_cpu_ns(&decoder->details.cycle_speeds, task, record, sampled);
    event.sample.cgroup = hints.cgroup;
    event.raw_stack = &stack;
    sample_details_add(
        &decoder->details,
        &(struct sample_origin){task, record, sampled, decoder->arch, decoder->kernel}, &event);
    tasks_send(decoder->tasks, task, &event);
}

void decoder_switch_out(struct decoder *decoder, const struct task *task,
                        const struct raw_stack *stack, uint32_t cpu)
{
    struct switch_out_stack *switch_out = vec_at(&decoder->switch_out, cpu);
    switch_out->tid = task->tid;
    switch_out->frames.count = 0;
    for (uint32_t i = 0; i < stack->depth; i++)
        vec_push(&switch_out->frames, stack->frames[i]);
    switch_out->stack = (struct raw_stack){switch_out->frames.items, stack->depth, stack->complete};
}

static void decode_switch(struct decoder *decoder, struct task *task,
                          const struct perf_record *record, uint32_t cpu)
{
    struct switch_out_stack *switch_out = vec_at(&decoder->switch_out, cpu);
    enum thread_state state = !(record->misc & PERF_RECORD_MISC_SWITCH_OUT) ? THREAD_RUNNING
                              : record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT
                                  ? THREAD_PREEMPTED
                                  : THREAD_BLOCKED;
    bool has_stack = state != THREAD_RUNNING && switch_out->tid == task->tid;
    tasks_set_state(decoder->tasks, task, state, cpu, has_stack ? &switch_out->stack : NULL,
                    record->time_ns);
    switch_out->tid = 0;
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
    else if (task &&
             (record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE))
        decode_switch(decoder, task, record, cpu);
    else if (task && record->type == PERF_RECORD_COMM)
        tasks_rename(tasks, task, record->name, record->time_ns);
    else if (task && record->type == PERF_RECORD_MMAP2)
        tasks_map(tasks, task, &record->file, record->time_ns);
    else if (task && record->type == PERF_RECORD_EXIT)
        tasks_exit(tasks, task, record->time_ns);
}
