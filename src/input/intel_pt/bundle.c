#include "input/intel_pt/bundle.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "input/intel_pt/bundle_json.h"
#include "input/intel_pt/calls.h"
#include "input/raw_streams.h"

#define DEFAULT_KERNEL_ADDRESS UINT64_C(0xffffffff81000000)
#define RECORD_HEADER_SIZE 8

struct bundle {
    struct input *input;
    struct raw_host host;
    struct json_reader reader;
    bool is_checking; /* The description is gone through once before any file is opened. */
    struct pt_capture capture;
    struct map process_names; /* By pid. */
    struct intern files;      /* The device and inode of each that has been mapped. */
    struct intern paths;
    struct map modules; /* By the number of their path. */
    VEC(struct event) threads;
    bool is_of_kernel;
};

static char *path_in(const struct bundle *bundle, const char *name)
{
    const char *json = bundle->input->path ?: "";
    return must_format("%.*s%s", *name == '/' ? 0 : (int)(path_base(json) - json), json, name);
}

/* Naming one file again and again is a kind of compression. */
static void count_repeat(struct bundle *bundle, const struct stat *status)
{
    struct quota *quota = &bundle->input->catalog->quota;
    uint64_t key[] = {status->st_dev, status->st_ino};
    size_t known = bundle->files.entries.count;
    if (intern_bytes(&bundle->files, key, sizeof key) <= known &&
        !quota_take(quota, QUOTA_UNPACKED_BYTES, (uint64_t)status->st_size))
        bundle->reader.failed = quota_check(quota, bundle->input->name, bundle->reader.err) < 0;
}

/* The cursor is empty for an empty file, and on failure. */
static struct cursor map_file(struct bundle *bundle, struct json_field field)
{
    const char *name = field_text(field);
    if (bundle->is_checking || bundle->reader.failed)
        return cursor_over(NULL, 0);
    char *path = path_in(bundle, name);
    int fd = file_open_regular(path);
    struct stat status = {0};
    void *bytes = fd < 0 || fstat(fd, &status) < 0 ? MAP_FAILED
                  : status.st_size
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                      : NULL;
    if (bytes == MAP_FAILED) {
        error_fill(bundle->reader.err, false, "cannot read %s, which %s names in %s: %m", path,
                   bundle->input->name, field.path);
        bundle->reader.failed = true;
    } else {
        count_repeat(bundle, &status);
    }
    file_close(&fd);
    free(path);
    return bytes == MAP_FAILED ? cursor_over(NULL, 0) : cursor_over(bytes, (size_t)status.st_size);
}

static void add_trace(struct bundle *bundle, struct json_field file, struct pt_trace trace)
{
    struct cursor bytes = map_file(bundle, file);
    trace.bytes = bytes.at;
    trace.size = bytes.left;
    if (trace.size)
        vec_push(&bundle->capture.traces, trace);
}

/* LLDB's UUID is the build id, with dashes; or else a checksum of four bytes. */
static bool is_other_build(const struct module *module, const char *uuid)
{
    char digits[BUILD_ID_TEXT_SIZE];
    size_t count = 0;
    for (; *uuid && count < sizeof digits - 1; uuid++)
        if (*uuid != '-')
            digits[count++] = *uuid;
    return *module->build_id && count > 8 &&
           strncasecmp(module->build_id, digits, MIN(count, strlen(module->build_id))) != 0;
}

static struct module *open_module(struct bundle *bundle, const char *name, const char *file,
                                  const char *uuid)
{
    char *path = path_in(bundle, file);
    uint32_t key = intern_text(&bundle->paths, path);
    struct module *module = map_pointer(&bundle->modules, key);
    if (!module) {
        int fd = file_open_regular(path);
        const char *problem = fd < 0 ? strerror(errno) : NULL;
        module = module_new(name, fd);
        if (!problem && is_other_build(module, uuid))
            problem = "it is another build than the one that was traced";
        else if (!problem && !module->segments.count)
            problem = "it is no ELF file with code";
        if (problem) {
            note_send(bundle->host.warnings, "the code of %s is left out: %s",
                      catalog_text(bundle->input->catalog, path), problem);
            vec_free(&module->segments);
        }
        map_set_pointer(&bundle->modules, key, module);
    }
    free(path);
    return module;
}

/* A load address is that of the file's first segment. */
static void map_module(struct bundle *bundle, pid_t pid, struct module *module, uint64_t address)
{
    if (!module->segments.count || bundle->capture.binaries.count == PT_MAX_BINARIES)
        return;
    uint64_t bias = address - elf_first_address(module->fd);
    uint32_t binary = pt_capture_binary(&bundle->capture, module);
    vec_each (segment, &module->segments)
        vec_push(&bundle->capture.mappings,
                 (struct pt_mapping){pid, 0, segment->address + bias,
                                     segment->address + segment->size + bias, bias, binary});
}

static void read_module(struct bundle *bundle, pid_t pid, const struct json_field *module)
{
    const char *system_path = field_text(field_required(module, "systemPath"));
    const char *file = field_text(field_optional(module, "file"));
    const char *uuid = field_text(field_optional(module, "uuid"));
    uint64_t address = field_wide_number(field_required(module, "loadAddress"));
    if (bundle->is_checking)
        return;
    if (!*(const char *)map_pointer(&bundle->process_names, (uint32_t)pid))
        map_set_pointer(&bundle->process_names, (uint32_t)pid,
                        (void *)catalog_text(bundle->input->catalog, path_base(system_path)));
    map_module(bundle, pid, open_module(bundle, system_path, *file ? file : system_path, uuid),
               address);
}

static void add_thread(struct bundle *bundle, pid_t pid, pid_t tid)
{
    const char *name = map_pointer(&bundle->process_names, (uint32_t)pid) ?: "";
    vec_push(&bundle->threads, (struct event){EVENT_THREAD, .pid = pid, .tid = tid,
                                              .rename.name = name, .rename.process_name = name});
}

static void read_process(struct bundle *bundle, const struct json_field *process)
{
    pid_t pid = (pid_t)field_number(field_required(process, "pid"), INT32_MAX);
    struct json_field modules = field_required(process, "modules");
    struct json_field threads = field_required(process, "threads");
    map_set_pointer(&bundle->process_names, (uint32_t)pid, "");
    for (size_t i = 0; i < field_count(&modules); i++) {
        struct json_field module = field_item(&modules, i);
        read_module(bundle, pid, &module);
    }
    for (size_t i = 0; i < field_count(&threads); i++) {
        struct json_field thread = field_item(&threads, i);
        pid_t tid = (pid_t)field_number(field_required(&thread, "tid"), INT32_MAX);
        struct json_field file = field_optional(&thread, "iptTrace");
        if (file.value && bundle->capture.is_per_core)
            field_fault(&file, "cannot be given together with cpus");
        if (file.value)
            add_trace(bundle, file, (struct pt_trace){.pid = pid, .tid = tid});
        if (!bundle->is_checking)
            add_thread(bundle, pid, tid);
    }
}

/* They are perf's records, each ending with a pid, a tid and a time. */
static void read_switches(struct bundle *bundle, uint32_t cpu, struct cursor in, struct map *seen)
{
    for (bool is_first = true; in.left;) {
        uint32_t type = cursor_u32(&in);
        uint16_t misc = cursor_u16(&in), size = cursor_u16(&in);
        struct cursor record = cursor_take(&in, (uint64_t)size - RECORD_HEADER_SIZE);
        if (type != PERF_RECORD_SWITCH && type != PERF_RECORD_SWITCH_CPU_WIDE)
            continue;
        cursor_take(&record, type == PERF_RECORD_SWITCH ? 0 : 8);
        struct pt_switch change = {.cpu = cpu, .pid = (pid_t)cursor_u32(&record)};
        change.tid = (pid_t)cursor_u32(&record);
        change.perf_ns = cursor_u64(&record);
        if (change.tid < 0 ||
            !(bundle->is_of_kernel || map_pointer(&bundle->process_names, (uint32_t)change.pid)))
            change.tid = 0;
        if (record.failed)
            continue;
        pt_capture_switch(&bundle->capture, change, misc & PERF_RECORD_MISC_SWITCH_OUT, is_first);
        is_first = false;
        if (change.tid && !bundle->is_of_kernel && !map_number(seen, (uint32_t)change.tid)) {
            map_set_number(seen, (uint32_t)change.tid, 1);
            add_thread(bundle, change.pid, change.tid);
        }
    }
}

static void read_cores(struct bundle *bundle, const struct json_field *cores)
{
    struct map seen = {0};
    for (size_t i = 0; i < field_count(cores); i++) {
        struct json_field core = field_item(cores, i);
        uint32_t cpu = (uint32_t)field_number(field_required(&core, "id"), UINT32_MAX);
        add_trace(bundle, field_required(&core, "iptTrace"), (struct pt_trace){.cpu = cpu});
        struct cursor records = map_file(bundle, field_required(&core, "contextSwitchTrace"));
        read_switches(bundle, cpu, records, &seen);
        if (records.left)
            munmap((void *)records.at, records.left);
    }
    map_free(&seen);
}

static void read_kernel(struct bundle *bundle, const struct json_field *kernel)
{
    const char *file = field_text(field_required(kernel, "file"));
    struct json_field given = field_optional(kernel, "loadAddress");
    uint64_t address = given.value ? field_wide_number(given) : DEFAULT_KERNEL_ADDRESS;
    if (!bundle->is_checking)
        map_module(bundle, PT_EVERY_PROCESS, open_module(bundle, file, file, ""), address);
}

static void read_hardware(struct bundle *bundle, const struct json_field *root)
{
    struct json_field cpu = field_required(root, "cpuInfo");
    struct pt_hardware *hardware = &bundle->capture.hardware;
    bool is_intel = strcmp(field_text(field_required(&cpu, "vendor")), "GenuineIntel") == 0;
    hardware->family = (uint32_t)field_number(field_required(&cpu, "family"), UINT32_MAX);
    hardware->model = (uint32_t)field_number(field_required(&cpu, "model"), UINT32_MAX);
    hardware->stepping = (uint32_t)field_number(field_required(&cpu, "stepping"), UINT32_MAX);
    hardware->family = is_intel ? hardware->family : 0;

    /* LLDB has no use for finer timing than the TSC's, so only our own bundles describe it. */
    struct json_field timing = field_optional(root, "rearview");
    hardware->config = field_wide_number(field_optional(&timing, "config"));
    hardware->tsc_ratio_numerator =
        (uint32_t)field_number(field_optional(&timing, "tscRatioNumerator"), UINT32_MAX);
    hardware->tsc_ratio_denominator =
        (uint32_t)field_number(field_optional(&timing, "tscRatioDenominator"), UINT32_MAX);
    hardware->max_nonturbo_ratio =
        (uint32_t)field_number(field_optional(&timing, "maxNonturboRatio"), UINT32_MAX);

    struct json_field given = bundle->capture.is_per_core
                                  ? field_required(root, "tscPerfZeroConversion")
                                  : field_optional(root, "tscPerfZeroConversion");
    struct tsc_conversion *conversion = &bundle->capture.conversion;
    conversion->mult = (uint32_t)field_number(field_required(&given, "timeMult"), UINT32_MAX);
    conversion->shift = (uint32_t)field_number(field_required(&given, "timeShift"), 63);
    conversion->zero = field_wide_number(field_required(&given, "timeZero"));
}

static void read_description(struct bundle *bundle, const struct json_field *root)
{
    struct json_field type = field_required(root, "type");
    if (strcmp(field_text(type), "intel-pt") != 0)
        field_fault(&type, "must be \"intel-pt\"");
    struct json_field cores = field_optional(root, "cpus"), kernel = field_optional(root, "kernel");
    struct json_field processes =
        kernel.value ? field_optional(root, "processes") : field_required(root, "processes");
    bundle->capture.is_per_core = cores.value;
    bundle->is_of_kernel = kernel.value;
    if (kernel.value && field_count(&processes))
        field_fault(&processes, "must be empty when kernel is given");
    if (kernel.value && !cores.value)
        field_fault(&cores, "is required when kernel is given");
    read_hardware(bundle, root);
    for (size_t i = 0; i < field_count(&processes); i++) {
        struct json_field process = field_item(&processes, i);
        read_process(bundle, &process);
    }
    if (kernel.value)
        read_kernel(bundle, &kernel);
    read_cores(bundle, &cores);
}

static void describe(struct bundle *bundle, uint64_t start_ns)
{
    struct recording_info *info = &bundle->input->info;
    const struct pt_hardware *cpu = &bundle->capture.hardware;
    info->architecture = must_strdup("x86_64");
    info->clock = must_strdup(bundle->capture.conversion.mult ? "perf" : "none");
    if (cpu->family)
        info->cpu_model = must_format("Intel family %u, model %u, stepping %u", cpu->family,
                                      cpu->model, cpu->stepping);
    if (bundle->threads.count) {
        info->target = must_strdup(bundle->threads.items[0].rename.process_name);
        info->target_pid = (uint64_t)bundle->threads.items[0].pid;
    }
    info->began_ns = info->start_ns = info->end_ns = start_ns;
}

static void send_events(struct bundle *bundle, struct sink sink)
{
    struct input *input = bundle->input;
    struct pt_calls *calls = pt_calls_new(&bundle->capture, &bundle->host);
    describe(bundle, pt_calls_first(calls) ? pt_calls_first(calls)->time_ns : 1);
    vec_each (event, &bundle->threads) {
        event->time_ns = input->info.start_ns;
        catalog_assign_thread(input->catalog, event);
        if (event->thread)
            sink_send(sink, event);
    }
    uint64_t now_ns = input->info.start_ns;
    for (struct event *event; (event = pt_calls_first(calls)); pt_calls_advance(calls)) {
        now_ns = event->time_ns;
        catalog_assign_thread(input->catalog, event);
        sink_send(sink, event);
    }
    input->info.end_ns = now_ns + 1;
    pt_calls_free(calls);
}

int bundle_read(struct input *input, struct sink sink, struct error *err)
{
    struct bundle bundle = {
        input, raw_host_for(input), {input->name, err, false}, .is_checking = true};
    struct json_field root = {&bundle.reader, json_load(input, err), ""};
    if (!root.value)
        return -1;
    read_description(&bundle, &root);
    bundle.is_checking = false;
    if (!bundle.reader.failed)
        read_description(&bundle, &root);
    json_object_put(root.value);
    if (!bundle.reader.failed)
        send_events(&bundle, sink);

    vec_each (trace, &bundle.capture.traces)
        munmap((void *)trace->bytes, trace->size);
    pt_capture_free(&bundle.capture);
    map_each (entry, &bundle.modules)
        module_release(entry->pointer);
    map_free(&bundle.modules);
    intern_free(&bundle.paths);
    intern_free(&bundle.files);
    map_free(&bundle.process_names);
    vec_free(&bundle.threads);
    return bundle.reader.failed ? -1 : 0;
}
