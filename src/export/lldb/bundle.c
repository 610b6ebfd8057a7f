/* Writes a recording's Intel PT as a folder that LLDB's `trace load` opens. */
#include <inttypes.h>
#include <linux/perf_event.h>

#include "base/file.h"
#include "base/json.h"
#include "base/output_folder.h"
#include "base/text.h"
#include "export/export.h"
#include "export/lldb/code_file.h"
#include "input/intel_pt/code_map.h"
#include "source/intel_pt/packets.h"

/* LLDB decodes nothing from a CPU that its libipt does not know. */
static const struct pt_hardware known_cpu = {.family = 6, .model = 85, .stepping = 4};

struct written_binary {
    char *file; /* NULL if it is left out. */
    uint64_t first_address;
};

struct bundle {
    struct input *input;
    const char *path;
    struct error *err;
    size_t capture_count;
    int result;

    struct output_folder folder;
    struct pt_capture *capture;
    struct written_binary *binaries;
    struct json json;
};

struct thread_id {
    pid_t pid, tid;
};

/* NULL after any failure. */
static FILE *create(struct bundle *bundle, const char *name)
{
    FILE *file = bundle->result < 0 ? NULL : output_folder_create(&bundle->folder, name);
    if (!file && bundle->result == 0)
        bundle->result = output_failed(bundle->path, bundle->err);
    return file;
}

static void finish(struct bundle *bundle, FILE *file, bool failed)
{
    failed |= ferror(file) != 0;
    if ((fclose(file) != 0 || failed) && bundle->result == 0)
        bundle->result = output_failed(bundle->path, bundle->err);
}

static void write_binaries(struct bundle *bundle)
{
    struct pt_capture *capture = bundle->capture;
    bool *is_used = must_calloc(capture->binaries.count + 1, sizeof *is_used);
    packets_find_binaries(capture, is_used);
    for (size_t i = 0; i < capture->binaries.count; i++) {
        struct pt_binary *binary = &capture->binaries.items[i];
        if (is_used[i])
            pt_binary_load(binary);
        if (!is_used[i] || !binary->code.count)
            continue;
        char *base = text_printable(path_base(binary->module->path));
        char *long_name = must_format("module-%zu-%.100s", i, base), *name = text_valid(long_name);
        free(long_name);
        free(base);
        FILE *file = create(bundle, name);
        bundle->binaries[i].file = name;
        if (!file)
            break;
        bool failed = code_file_write(binary, fileno(file)) < 0;
        bundle->binaries[i].first_address = elf_first_address(fileno(file));
        finish(bundle, file, failed);
    }
    free(is_used);
}

/* Writes the traces of a thread or core as one file, if it has any, and names that in the JSON. */
static void write_trace(struct bundle *bundle, uint32_t key)
{
    const struct pt_capture *capture = bundle->capture;
    char name[32];
    snprintf(name, sizeof name, "%s-%u.pt", capture->is_per_core ? "cpu" : "thread", key);
    FILE *file = create(bundle, name);
    if (!file)
        return;
    vec_each (trace, &capture->traces) {
        size_t start = packets_find_sync(trace->bytes, trace->size, 0);
        if (key == (capture->is_per_core ? trace->cpu : (uint32_t)trace->tid) && trace->size)
            fwrite(trace->bytes + start, 1, trace->size - start, file);
    }
    finish(bundle, file, false);
    json_string(&bundle->json, "iptTrace", name);
}

static void put_switch(FILE *file, const struct pt_switch *thread, uint64_t perf_ns, uint16_t misc)
{
    struct {
        struct perf_event_header header;
        pid_t other_pid, other_tid, pid, tid;
        uint64_t time;
    } record = {{PERF_RECORD_SWITCH_CPU_WIDE, misc, sizeof record},
                .pid = thread->pid,
                .tid = thread->tid,
                .time = perf_ns};
    fwrite(&record, sizeof record, 1, file);
}

static void write_switches(struct bundle *bundle, uint32_t cpu)
{
    char name[32];
    snprintf(name, sizeof name, "cpu-%u.switches", cpu);
    FILE *file = create(bundle, name);
    if (!file)
        return;
    const struct pt_switch *running = NULL;
    uint64_t last_ns = 0;
    /* LLDB refuses two records at one time. It takes a first one that is a switch out to be of the
     * thread that was running from the start. */
    vec_each (change, &bundle->capture->switches) {
        if (change->cpu != cpu || (running && running->tid == change->tid))
            continue;
        if (running)
            put_switch(file, running, last_ns = MAX(change->perf_ns, last_ns + 2),
                       PERF_RECORD_MISC_SWITCH_OUT);
        running = change->tid ? change : NULL;
        if (running)
            put_switch(file, running, last_ns = MAX(change->perf_ns, last_ns + 2), 0);
    }
    finish(bundle, file, false);
    json_string(&bundle->json, "contextSwitchTrace", name);
}

static void write_cores(struct bundle *bundle)
{
    struct json *json = &bundle->json;
    struct map seen = {0};
    json_open(json, "cpus", '[');
    vec_each (trace, &bundle->capture->traces) {
        if (map_number(&seen, trace->cpu))
            continue;
        map_set_number(&seen, trace->cpu, 1);
        json_open(json, NULL, '{');
        json_number(json, "id", trace->cpu);
        write_trace(bundle, trace->cpu);
        write_switches(bundle, trace->cpu);
        json_close(json, '}');
    }
    json_close(json, ']');
    map_free(&seen);
}

static void put_wide_number(struct json *json, const char *key, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "0x%" PRIx64, number);
    json_string(json, key, text);
}

/* A bundle has one layout for a process, and loads a file once in it. It gets the last. */
static void write_modules(struct bundle *bundle, const struct code_space *space, struct map *seen)
{
    struct json *json = &bundle->json;
    vec_each (mapping, &space->mappings) {
        const struct written_binary *written = &bundle->binaries[mapping->binary];
        if (!written->file || map_number(seen, mapping->binary))
            continue;
        map_set_number(seen, mapping->binary, 1);
        char *path = text_valid(bundle->capture->binaries.items[mapping->binary].module->path);
        json_open(json, NULL, '{');
        json_string(json, "systemPath", path);
        json_string(json, "file", written->file);
        put_wide_number(json, "loadAddress", written->first_address + mapping->bias);
        json_close(json, '}');
        free(path);
    }
}

static void write_process(struct bundle *bundle, const struct code_map *code,
                          const struct thread_id *threads, size_t count)
{
    struct json *json = &bundle->json;
    json_open(json, NULL, '{');
    json_signed(json, "pid", threads->pid);
    json_string(json, "triple", "x86_64-*-linux");
    json_open(json, "threads", '[');
    for (size_t i = 0; i < count; i++) {
        if (i && threads[i].tid == threads[i - 1].tid)
            continue;
        json_open(json, NULL, '{');
        json_signed(json, "tid", threads[i].tid);
        if (!bundle->capture->is_per_core)
            write_trace(bundle, (uint32_t)threads[i].tid);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "modules", '[');
    struct map seen = {0};
    write_modules(bundle, code_map_space(code, threads->pid, UINT64_MAX), &seen);
    write_modules(bundle, code_map_space(code, PT_EVERY_PROCESS, UINT64_MAX), &seen);
    map_free(&seen);
    json_close(json, ']');
    json_close(json, '}');
}

static int by_ids(const void *left, const void *right)
{
    const struct thread_id *a = left, *b = right;
    return a->pid != b->pid ? ORDER(a->pid, b->pid) : ORDER(a->tid, b->tid);
}

static void write_processes(struct bundle *bundle)
{
    struct pt_capture *capture = bundle->capture;
    VEC(struct thread_id) threads = {0};
    vec_each (trace, &capture->traces)
        if (!capture->is_per_core)
            vec_push(&threads, (struct thread_id){trace->pid, trace->tid});
    vec_each (change, &capture->switches)
        if (capture->is_per_core && change->tid)
            vec_push(&threads, (struct thread_id){change->pid, change->tid});
    vec_sort(&threads, by_ids);
    struct code_map *code = code_map_new(capture);
    json_open(&bundle->json, "processes", '[');
    for (size_t first = 0, end; first < threads.count; first = end) {
        end = vec_rank(&threads, pid, threads.items[first].pid);
        write_process(bundle, code, threads.items + first, end - first);
    }
    json_close(&bundle->json, ']');
    code_map_free(code);
    vec_free(&threads);
}

static void write_hardware(struct bundle *bundle)
{
    struct json *json = &bundle->json;
    const struct pt_capture *capture = bundle->capture;
    const struct pt_hardware *hardware = &capture->hardware, *cpu = hardware;
    if (!packets_configure(&(struct pt_config){0}, hardware, (const uint8_t *)"", 0))
        cpu = &known_cpu;
    if (cpu != hardware && hardware->family)
        input_warn(bundle->input,
                   "libipt does not know the CPU that was traced (family %u, model %u), and LLDB "
                   "would decode nothing, so the bundle names model %u",
                   hardware->family, hardware->model, cpu->model);
    json_open(json, "cpuInfo", '{');
    json_string(json, "vendor", "GenuineIntel");
    json_number(json, "family", cpu->family);
    json_number(json, "model", cpu->model);
    json_number(json, "stepping", cpu->stepping);
    json_close(json, '}');
    json_open(json, "rearview", '{');
    put_wide_number(json, "config", hardware->config);
    json_number(json, "tscRatioNumerator", hardware->tsc_ratio_numerator);
    json_number(json, "tscRatioDenominator", hardware->tsc_ratio_denominator);
    json_number(json, "maxNonturboRatio", hardware->max_nonturbo_ratio);
    json_close(json, '}');
    if (!capture->conversion.mult)
        return;
    json_open(json, "tscPerfZeroConversion", '{');
    json_number(json, "timeMult", capture->conversion.mult);
    json_number(json, "timeShift", capture->conversion.shift);
    put_wide_number(json, "timeZero", capture->conversion.zero);
    json_close(json, '}');
}

static void take_capture(void *context, struct pt_capture *capture)
{
    struct bundle *bundle = context;
    if (!capture->traces.count || bundle->capture_count++)
        return;
    bundle->capture = capture;
    bundle->binaries = must_calloc(capture->binaries.count + 1, sizeof *bundle->binaries);
    write_binaries(bundle);
    bundle->json.out = create(bundle, "trace.json");
    if (bundle->json.out) {
        json_open(&bundle->json, NULL, '{');
        json_string(&bundle->json, "type", "intel-pt");
        write_hardware(bundle);
        write_processes(bundle);
        if (capture->is_per_core)
            write_cores(bundle);
        json_close(&bundle->json, '}');
        json_end_line(&bundle->json);
        finish(bundle, bundle->json.out, false);
    }
    for (size_t i = 0; i < capture->binaries.count; i++)
        free(bundle->binaries[i].file);
    free(bundle->binaries);
}

static void ignore(void *context, const struct event *event)
{
    (void)context;
    (void)event;
}

int export_lldb(struct input *input, const char *path, struct error *err)
{
    struct bundle bundle = {.input = input, .path = path, .err = err};
    static const char *const own_files[] = {"trace.json", "module-*",       "thread-*.pt",
                                            "cpu-*.pt",   "cpu-*.switches", NULL};
    if (output_folder_open(&bundle.folder, path, own_files, err) < 0)
        return -1;
    input->tap = (struct raw_tap){take_capture, &bundle};
    struct error read_error;
    if (input_read(input, (struct sink){ignore, NULL}, &read_error) < 0) {
        *err = read_error;
        bundle.result = -1;
    }
    input->tap = (struct raw_tap){0};
    if (bundle.result == 0 && !bundle.capture_count)
        bundle.result = error_set(err,
                                  "%s has no Intel PT, which is all that an LLDB bundle holds; "
                                  "record it with --intel-pt",
                                  input->name);
    if (bundle.capture_count > 1)
        input_warn(input, "%s has %zu snapshots of Intel PT, and the bundle has the first",
                   input->name, bundle.capture_count);
    if (bundle.result == 0)
        bundle.result = output_folder_publish(&bundle.folder, err);
    output_folder_close(&bundle.folder);
    return bundle.result;
}
