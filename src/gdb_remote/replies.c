#include "gdb_remote/replies.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "gdb_remote/packets.h"

#define KIND_TRACE "iptTrace"
#define KIND_OLD_TRACE "threadTraceBuffer"
#define KIND_SWITCHES "perfContextSwitchTrace"
#define KIND_CPU_INFO "procfsCpuInfo"
#define KIND_OLD_CPU_INFO "cpuInfo"

static const struct buffer *cpu_info(struct tracing *tracing)
{
    if (tracing->cpu_info.count)
        return &tracing->cpu_info;
    char part[4096];
    int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    for (ssize_t size; fd >= 0 && (size = read(fd, part, sizeof part)) > 0;)
        buffer_bytes(&tracing->cpu_info, part, (size_t)size);
    file_close(&fd);
    return &tracing->cpu_info;
}

/* As the kernel writes it for an event that samples TID and TIME. */
static void put_switch(struct buffer *out, struct timeslice turn, bool is_out, uint64_t time_ns)
{
    const uint32_t size = 32, misc = is_out ? PERF_RECORD_MISC_SWITCH_OUT : 0;
    const uint32_t words[] = {PERF_RECORD_SWITCH_CPU_WIDE,
                              size << 16 | misc,
                              0,
                              0, /* The other thread. */
                              (uint32_t)turn.pid,
                              (uint32_t)turn.tid,
                              (uint32_t)time_ns,
                              (uint32_t)(time_ns >> 32)};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        buffer_u32(out, words[i]);
}

/* Only the process's own. LLDB refuses two records that fall on one tick. */
static void put_switches(const struct tracing *tracing, const struct pt_core *core,
                         struct buffer *out)
{
    const struct tsc_clock *tsc = &tracing->collector.tsc;
    struct tsc_conversion line = tsc_clock_conversion(tsc);
    uint64_t time_ns = 0;
    for (size_t i = 0; i + 1 < core->switches.timeslices.count; i++) {
        const struct timeslice *turn = &core->switches.timeslices.items[i];
        for (int is_out = 0; turn->pid == tracing->pid && is_out <= 1; is_out++) {
            time_ns = MAX(tsc_clock_to_line(tsc, line, turn[is_out].time_ns), time_ns + 2);
            put_switch(out, *turn, is_out, time_ns);
        }
    }
}

static void describe_data(struct json *json, const char *kind, size_t size)
{
    json_open(json, NULL, '{');
    json_string(json, "kind", kind);
    json_number(json, "size", size);
    json_close(json, '}');
}

static const char *trace_kind(const struct tracing *tracing)
{
    return tracing->has_old_names ? KIND_OLD_TRACE : KIND_TRACE;
}

static void describe_threads(const struct tracing *tracing, struct json *json)
{
    struct pid_list tids = {0};
    if (tracing->collector.cores.count)
        procfs_threads(tracing->pid, &tids);
    pt_collector_list_threads(&tracing->collector, &tids);
    json_open(json, "tracedThreads", '[');
    vec_each (tid, &tids) {
        const struct pt_thread *thread = pt_collector_thread(&tracing->collector, *tid);
        json_open(json, NULL, '{');
        json_signed(json, "tid", *tid);
        json_open(json, "binaryData", '[');
        if (thread)
            describe_data(json, trace_kind(tracing), thread->buffer.size);
        json_close(json, ']');
        json_close(json, '}');
    }
    json_close(json, ']');
    vec_free(&tids);
}

static void describe_cores(const struct tracing *tracing, const char *key, struct json *json)
{
    json_open(json, key, '[');
    vec_each (core, &tracing->collector.cores) {
        struct buffer switches = {0};
        put_switches(tracing, core, &switches);
        json_open(json, NULL, '{');
        json_signed(json, "id", core->cpu);
        json_open(json, "binaryData", '[');
        describe_data(json, trace_kind(tracing), core->buffer.size);
        describe_data(json, KIND_SWITCHES, switches.count);
        json_close(json, ']');
        json_close(json, '}');
        vec_free(&switches);
    }
    json_close(json, ']');
}

static void describe_warnings(const struct tracing *tracing, struct json *json)
{
    uint64_t lost = 0;
    bool was_obstructed = false;
    vec_each (core, &tracing->collector.cores) {
        lost += core->switches.lost_count;
        was_obstructed |= core->buffer.was_obstructed;
    }
    map_each (entry, &tracing->collector.threads)
        was_obstructed |= ((const struct pt_thread *)entry->pointer)->buffer.was_obstructed;
    json_open(json, "warnings", '[');
    if (lost)
        json_string(json, NULL, "Context switches were lost, so some of the trace has no thread.");
    if (was_obstructed)
        json_string(json, NULL, "This CPU cannot trace while a hypervisor is active.");
    json_close(json, ']');
}

static int get_state(struct tracing *tracing, const struct trace_request *request,
                     struct buffer *out, struct error *err)
{
    (void)request;
    char *text;
    size_t size;
    struct json json = {.out = open_memstream(&text, &size)};
    if (!json.out)
        return error_set(err, "Out of memory");
    json_open(&json, NULL, '{');
    describe_threads(tracing, &json);
    json_open(&json, "processBinaryData", '[');
    describe_data(&json, KIND_CPU_INFO, cpu_info(tracing)->count);
    if (tracing->has_old_names)
        describe_data(&json, KIND_OLD_CPU_INFO, cpu_info(tracing)->count);
    json_close(&json, ']');
    if (tracing->collector.cores.count)
        describe_cores(tracing, "cpus", &json);
    if (tracing->collector.cores.count && tracing->has_old_names)
        describe_cores(tracing, "cores", &json);
    json_bool(&json, "usingCgroupFiltering", tracing->uses_cgroup);
    struct tsc_conversion line = tsc_clock_conversion(&tracing->collector.tsc);
    json_open(&json, "tscPerfZeroConversion", '{');
    json_number(&json, "timeMult", line.mult);
    json_number(&json, "timeShift", line.shift);
    json_number(&json, "timeZero", line.zero);
    json_close(&json, '}');
    describe_warnings(tracing, &json);
    json_close(&json, '}');
    fclose(json.out);
    buffer_bytes(out, text, size);
    free(text);
    return 0;
}

static bool is_kind(const struct trace_request *request, const char *kind)
{
    return strcmp(request->kind, kind) == 0;
}

static int find_data(struct tracing *tracing, const struct trace_request *request,
                     struct buffer *out, struct error *err)
{
    const struct pt_collector *collector = &tracing->collector;
    bool is_trace = is_kind(request, KIND_TRACE) || is_kind(request, KIND_OLD_TRACE) ||
                    is_kind(request, "traceBuffer");
    if (is_kind(request, KIND_CPU_INFO) || is_kind(request, KIND_OLD_CPU_INFO)) {
        const struct buffer *info = cpu_info(tracing);
        buffer_bytes(out, info->items, info->count);
        return 0;
    }
    if (request->cpu.is_given && (is_trace || is_kind(request, KIND_SWITCHES))) {
        vec_each (core, &collector->cores) {
            if ((uint64_t)core->cpu != request->cpu.value)
                continue;
            if (is_trace)
                aux_buffer_read_whole(&core->buffer, out);
            else
                put_switches(tracing, core, out);
            return 0;
        }
        return error_set(err, "Core %" PRIu64 " is not being traced", request->cpu.value);
    }
    if (!is_trace || !request->tid.is_given)
        return error_set(err, "Can't fetch data kind %.64s%s", request->kind,
                         is_trace || is_kind(request, KIND_SWITCHES)
                             ? " without the \"tid\" or \"cpuId\" that it belongs to"
                             : "");
    const struct pt_thread *thread = map_pointer(&collector->threads, request->tid.value);
    if (!thread)
        return error_set(err, "Thread %" PRIu64 " not currently traced%s", request->tid.value,
                         collector->cores.count ? " on its own; ask for each \"cpuId\"" : "");
    aux_buffer_read_whole(&thread->buffer, out);
    return 0;
}

static int get_data(struct tracing *tracing, const struct trace_request *request,
                    struct buffer *out, struct error *err)
{
    if (!request->kind)
        return error_set(err, "Invalid request: it has no \"kind\"");
    if (find_data(tracing, request, out, err) < 0)
        return -1;
    if (request->offset.value > out->count)
        return error_set(err, "The offset is past the end of the data, which has %zu bytes",
                         out->count);
    vec_remove(out, 0, request->offset.value);
    if (request->size.is_given)
        out->count = MIN(out->count, request->size.value);
    return 0;
}

static int start(struct tracing *tracing, const struct trace_request *request, struct buffer *out,
                 struct error *err)
{
    if (tracing_start(tracing, request, err) < 0)
        return -1;
    tracing->has_old_names = request->has_old_names;
    gdb_put_text(out, "OK");
    return 0;
}

static int stop(struct tracing *tracing, const struct trace_request *request, struct buffer *out,
                struct error *err)
{
    gdb_put_text(out, "OK");
    return tracing_stop(tracing, request, err);
}

static const struct handler {
    const char *name;
    int (*run)(struct tracing *tracing, const struct trace_request *request, struct buffer *out,
               struct error *err);
} handlers[] = {
    {"jLLDBTraceSupported", NULL},
    {"jLLDBTraceStart", start},
    {"jLLDBTraceStop", stop},
    {"jLLDBTraceGetState", get_state},
    {"jLLDBTraceGetBinaryData", get_data},
};

/* Leaves the JSON. */
static const struct handler *take_name(struct cursor *payload)
{
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (gdb_take_prefix(payload, handlers[i].name))
            return !payload->left || gdb_take_prefix(payload, ":") ? &handlers[i] : NULL;
    return NULL;
}

bool replies_handles(struct cursor payload)
{
    return take_name(&payload);
}

static int run(struct tracing *tracing, struct cursor payload, struct buffer *out,
               struct error *err)
{
    const struct handler *handler = take_name(&payload);
    if (!tracing->is_supported)
        return error_set(err, "%s", tracing->why_unsupported.text);
    if (!handler->run) {
        gdb_put_text(out,
                     "{\"name\":\"" TRACE_TYPE "\",\"description\":\"Intel Processor Trace\"}");
        return 0;
    }
    struct buffer json = {0};
    struct trace_request request;
    gdb_put_unescaped(&json, payload);
    int result = trace_request_parse(cursor_over(json.items, json.count), &request, err);
    if (result == 0 && !tracing->pid)
        result = error_set(err, "Process not running on this machine.");
    if (result == 0)
        result = handler->run(tracing, &request, out, err);
    trace_request_free(&request);
    vec_free(&json);
    return result;
}

void replies_answer(struct tracing *tracing, struct cursor payload, struct buffer *reply)
{
    struct buffer plain = {0};
    struct error err;
    if (run(tracing, payload, &plain, &err) < 0)
        gdb_put_error(reply, err.text);
    else
        gdb_put_escaped(reply, plain.items, plain.count);
    vec_free(&plain);
}
