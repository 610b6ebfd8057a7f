#include "input/perf_data/replay.h"

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "input/perf_data/threads.h"
#include "source/perf/decode/decoder.h"

#define LOST_RECORDS "records lost because a buffer was full"

struct replay {
    struct header *header;
    struct binaries *binaries;
    struct kernel *kernel;
    struct naming *naming;
    struct threads threads;
    struct decoder decoder;
    struct frame_list frames;

    struct map cgroups;  /* Paths in the catalog, by id. */
    struct map readings; /* Each counter's last value, plus one. */
    uint64_t lost_announced, lost_in_all;
    bool has_callers, has_samples, lacks_cpus, has_unwalked_stacks;
    char sampled_name[TASK_NAME_SIZE]; /* Of the processes that have samples, if they share one. */
    bool has_several_programs;
};

/* For a processor whose registers are not known: no stack copy is unwound. */
static const int8_t no_registers[MAX_REGS] = {[0 ... MAX_REGS - 1] = -1};
static const struct arch arch_unknown = {.perf_to_dwarf = no_registers};

/* By the name that uname gives. A file that gives none is taken to be from such a machine as this.
 */
static const struct arch *arch_named(const char *name)
{
    if (!name)
        return ARCH_NATIVE;
    if (strcmp(name, "aarch64") == 0 || strcmp(name, "arm64") == 0)
        return &arch_aarch64;
    /* A 32-bit perf may run on a 64-bit kernel, so each sample's own ABI chooses the width. */
    bool is_x86 = strcmp(name, "x86_64") == 0 || (name[0] == 'i' && path_has_suffix(name, "86"));
    return is_x86 ? &arch_x86_64 : &arch_unknown;
}

struct replay *replay_new(struct header *header, struct sink out)
{
    struct replay *replay = must_calloc(1, sizeof *replay);
    replay->header = header;
    replay->binaries = binaries_new(header);
    replay->kernel = kernel_new(header);
    replay->naming = naming_new(header->input->catalog, replay->binaries, replay->kernel);
    threads_init(&replay->threads, header, replay->naming, out);
    replay->decoder = (struct decoder){.tasks = &replay->threads.tasks,
                                       .arch = arch_named(header->input->info.architecture),
                                       .kernel = module_new_kernel()};
    return replay;
}

struct binaries *replay_binaries(const struct replay *replay)
{
    return replay->binaries;
}

static void send_loss(struct replay *replay, const char *reason, uint64_t count, uint64_t time_ns)
{
    loss_send(replay->threads.tasks.out.sink, time_ns, count, reason);
}

void replay_finish(struct replay *replay, uint64_t end_ns)
{
    struct recording_info *info = &replay->header->input->info;
    /* The kernel announces a loss with the next record that fits, so the last may go untold. */
    send_loss(replay, LOST_RECORDS, minus(replay->lost_in_all, replay->lost_announced), end_ns);
    binaries_warn(replay->binaries);
    if (replay->has_samples && !replay->has_callers)
        info_add_note(info, "the samples have no call stacks; perf record --call-graph dwarf "
                            "takes them");
    if (replay->has_unwalked_stacks)
        info_add_note(info, "DWARF stacks are unwound only for x86 and aarch64; perf record -g "
                            "works everywhere");
    if (!replay->header->events.has_switches)
        info_add_note(info, "the file has no context switches, so running and waiting times are "
                            "unknown; perf record --switch-events takes them");
    else if (replay->lacks_cpus)
        info_add_note(info, "the file does not say which CPU a thread ran on, so all are shown on "
                            "CPU 0; perf record --sample-cpu says it");
    decoder_free(&replay->decoder);
    threads_free(&replay->threads);
    naming_free(replay->naming);
    kernel_free(replay->kernel);
    binaries_free(replay->binaries);
    vec_free(&replay->frames);
    map_free(&replay->cgroups);
    map_free(&replay->readings);
    free(replay);
}

static uint32_t cpu_of(struct replay *replay, const struct perf_record *record)
{
    if (record->has_cpu && record->cpu < MAX_CPUS)
        return record->cpu;
    size_t number = map_number(&replay->header->events.cpu_by_id, record->id);
    replay->lacks_cpus |= !number && record->type == PERF_RECORD_SWITCH;
    return (uint32_t)minus(number, 1);
}

static void map_code(struct replay *replay, const struct perf_record *record)
{
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER ||
        !record->is_code)
        return;
    if (mode == PERF_RECORD_MISC_KERNEL || record->pid == -1) {
        kernel_map(replay->kernel, record);
        return;
    }
    struct module *module = binaries_get(replay->binaries, record);
    struct mapped_file file = record->file;
    /* Frames in a file count from its start, even if no inode is known. Older kernels give the
     * vdso's address as its offset. */
    file.inode = !mapping_is_anonymous(&file) && !module->is_generated;
    if (file.path[0] == '[')
        file.file_offset = 0;
    struct task *task = threads_get(&replay->threads, record, true);
    /* The process's table is made anew. */
    quota_take(&replay->header->input->catalog->quota, QUOTA_EVENTS,
               task->process->code.space.count);
    process_code_map_offline(&task->process->code, &file, module);
}

/* A sample that reads its group's counters stands for one of each that has moved since the last. */
static void send_readings(struct replay *replay, struct task *task, struct perf_record *record,
                          const struct sampled_event *leader, struct sample_hints hints)
{
    struct perf_readings readings = perf_record_readings(record, &leader->attr);
    struct cursor raw = record->sample.raw;
    for (uint64_t id, value; perf_readings_next(&readings, &id, &value);) {
        const struct sampled_event *event = file_events_find(&replay->header->events, id);
        if (!event)
            continue;
        /* Each thread that inherits a counter counts from zero under the same id. */
        uint64_t key = leader->attr.inherit ? id ^ (uint64_t)task->tid << 40 : id;
        record->sample.period = minus(value, minus(map_number(&replay->readings, key), 1));
        map_set_number(&replay->readings, key, MAX(value + 1, 1));
        record->sample.raw = event == leader ? raw : cursor_over(NULL, 0);
        if (record->sample.period &&
            quota_take(&replay->header->input->catalog->quota, QUOTA_EVENTS, replay->frames.count))
            decoder_sample(&replay->decoder, task, record, event, hints);
    }
}

static bool is_taken_on_switch_out(const struct sampled_event *event)
{
    if (event->attr.type == PERF_TYPE_SOFTWARE)
        return event->attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES;
    return event->tracepoint &&
           strcmp(tracepoint_name(event->tracepoint), "sched:sched_switch") == 0;
}

/* For when perf's command line does not tell what it recorded. */
static void name_program(struct replay *replay, const char *name)
{
    struct recording_info *info = &replay->header->input->info;
    if (replay->header->has_command || !*name)
        return;
    free(info->program);
    info->program = text_valid(name);
}

static void note_sampled(struct replay *replay, const struct process *process)
{
    if (replay->header->input->info.target_pid || replay->has_several_programs ||
        strcmp(replay->sampled_name, process->name) == 0 || !*process->name)
        return;
    replay->has_several_programs = *replay->sampled_name;
    memcpy(replay->sampled_name, process->name, sizeof replay->sampled_name);
    name_program(replay, replay->has_several_programs ? "several programs" : process->name);
}

static void send_sample(struct replay *replay, struct perf_record *record,
                        const struct sampled_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    struct task *task = threads_get(&replay->threads, record, attr->sample_type & PERF_SAMPLE_TID);
    struct raw_stack stack = decoder_walk(&replay->decoder, task, record, attr, &replay->frames);
    struct sample_hints hints = {cpu_of(replay, record), &stack,
                                 map_pointer(&replay->cgroups, record->sample.cgroup_id)};
    replay->has_samples = true;
    note_sampled(replay, task->process);
    replay->has_callers |= (attr->sample_type & PERF_SAMPLE_CALLCHAIN) != 0;
    replay->has_unwalked_stacks |= record->sample.stack.left && !replay->decoder.arch->elf_machine;
    if (attr->sample_type & PERF_SAMPLE_READ && attr->read_format & PERF_FORMAT_ID)
        send_readings(replay, task, record, event, hints);
    else
        decoder_sample(&replay->decoder, task, record, event, hints);
    if (replay->header->events.has_switches && is_taken_on_switch_out(event))
        decoder_switch_out(&replay->decoder, task, &stack, hints.cpu);
}

static void rename_thread(struct replay *replay, const struct perf_record *record)
{
    if (record->tid <= 0 || record->pid <= 0)
        return;
    if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
        threads_reap(&replay->threads, record->pid, record->time_ns);
    threads_get(&replay->threads, record, true);
    decoder_sideband(&replay->decoder, record, cpu_of(replay, record));
    struct recording_info *info = &replay->header->input->info;
    if (!info->target_pid && replay->header->events.list.items[0].attr.enable_on_exec)
        info->target_pid = (uint64_t)record->pid;
    const struct task *task = threads_get(&replay->threads, record, true);
    if (record->misc & PERF_RECORD_MISC_COMM_EXEC && info->target_pid == (uint64_t)record->pid)
        name_program(replay, task->process->name);
}

static void count_lost_samples(struct replay *replay, const struct perf_record *record,
                               bool is_synthesized)
{
    if (record->misc & PERF_RECORD_MISC_LOST_SAMPLES_BPF) /* The user's filter dropped them. */
        return;
    if (is_synthesized)
        replay->lost_in_all += record->lost;
    else
        send_loss(replay, "samples dropped by the hardware", record->lost, record->time_ns);
}

void replay_record(struct replay *replay, struct perf_record *record,
                   const struct sampled_event *event, bool is_synthesized)
{
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        send_sample(replay, record, event);
        break;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        map_code(replay, record);
        break;
    case PERF_RECORD_KSYMBOL:
        kernel_map(replay->kernel, record);
        break;
    case PERF_RECORD_COMM:
        rename_thread(replay, record);
        break;
    case PERF_RECORD_FORK:
        threads_fork(&replay->threads, record,
                     is_synthesized || record->misc & PERF_RECORD_MISC_FORK_EXEC);
        break;
    case PERF_RECORD_EXIT:
        threads_exit(&replay->threads, record);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        if (record->tid > 0 && threads_get(&replay->threads, record, true))
            decoder_sideband(&replay->decoder, record, cpu_of(replay, record));
        break;
    case PERF_RECORD_CGROUP:
        map_set_pointer(&replay->cgroups, record->cgroup.id,
                        (void *)catalog_text(replay->header->input->catalog, record->cgroup.path));
        break;
    case PERF_RECORD_LOST:
        replay->lost_announced += record->lost;
        send_loss(replay, LOST_RECORDS, record->lost, record->time_ns);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        count_lost_samples(replay, record, is_synthesized);
        break;
    case PERF_RECORD_THROTTLE:
        send_loss(replay, "times the kernel throttled sampling", 1, record->time_ns);
        break;
    default:
        break;
    }
}
