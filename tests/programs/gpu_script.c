/* A driver that does what stdin says, a command a line. A tracepoint's first word is the time that
 * the GPU will write for it. What the callbacks and hooks see goes to stderr. */
#include <dirent.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu_tracepoints.h"

#define COUNT 8

struct slot {
    uint64_t time;
    uint8_t data[16];
};

static struct device {
    struct rearview_gpu_context *context;
} devices[COUNT];

static struct rearview_gpu_trace *traces[COUNT], *trace;
static struct rearview_gpu_clock *device_clock;
static uint64_t next_time, copy_delay, flow, positions[COUNT];
static atomic_int live_buffers, copy_count;
static bool buffers_fail;
static pthread_mutex_t gpu_is_busy = PTHREAD_MUTEX_INITIALIZER;

static void *create_buffer(void *driver, uint32_t count)
{
    live_buffers += !buffers_fail;
    return buffers_fail ? NULL : calloc(count, sizeof(struct slot));
}

static void delete_buffer(void *driver, void *buffer)
{
    live_buffers--;
    free(buffer);
}

static void record_timestamp(void *driver, void *stream, void *buffer, uint32_t index,
                             uint32_t flags)
{
    ((struct slot *)buffer)[index].time = next_time;
    if (flags)
        fprintf(stderr, "flags %u in %s\n", flags, (char *)stream);
}

static uint64_t read_timestamp(void *driver, void *buffer, uint32_t index, uint32_t flags,
                               void *flush_data)
{
    pthread_mutex_lock(&gpu_is_busy);
    pthread_mutex_unlock(&gpu_is_busy);
    uint64_t time = ((struct slot *)buffer)[index].time;
    return device_clock ? rearview_gpu_clock_to_ns(device_clock, time, (uintptr_t)flush_data)
                        : time;
}

static void delete_flush_data(void *driver, void *flush_data)
{
    fprintf(stderr, "deleted %" PRIuPTR "\n", (uintptr_t)flush_data);
}

static void capture_data(void *driver, void *stream, void *buffer, uint32_t index, uint32_t offset,
                         struct rearview_gpu_address from, uint32_t size)
{
    memcpy(((struct slot *)buffer)[index].data + offset, (char *)from.buffer + from.offset, size);
}

static const void *read_data(void *driver, void *buffer, uint32_t index)
{
    return ((struct slot *)buffer)[index].data;
}

static void copy(void *driver, void *stream, void *from, uint32_t from_index, void *to,
                 uint32_t to_index, uint32_t count)
{
    copy_count++;
    for (uint32_t i = 0; i < count; i++) {
        ((struct slot *)to)[to_index + i] = ((struct slot *)from)[from_index + i];
        ((struct slot *)to)[to_index + i].time += copy_delay;
    }
}

void on_draw(struct device *device, uint64_t time_ns, const struct trace_end_draw *payload)
{
    fprintf(stderr, "draw %u on %td at %" PRIu64 "\n", payload->count, device - devices, time_ns);
}

void on_surface(const struct rearview_gpu_event *event, const struct trace_surface *payload)
{
    fprintf(stderr, "surface %s of flush %" PRIuPTR " in frame %u\n", payload->format,
            (uintptr_t)event->flush_data, event->frame);
}

void on_marker(struct rearview_gpu_context *context, void *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, " in %s\n", (char *)stream);
}

static int thread_count(void)
{
    int count = -2;
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks))
        count++;
    closedir(tasks);
    return count;
}

static void free_all(void)
{
    trace = NULL;
    for (int i = 0; i < COUNT; i++) {
        rearview_gpu_trace_free(traces[i]);
        traces[i] = NULL;
    }
    for (int i = 0; i < COUNT; i++) {
        rearview_gpu_context_free(devices[i].context);
        devices[i].context = NULL;
    }
}

/* Decodes \xNN in place. */
static char *unescaped(char *text)
{
    char *to = text;
    for (const char *from = text; *from; to++) {
        bool is_escape = *from == '\\';
        *to = is_escape ? strtol((char[]){from[2], from[3], 0}, NULL, 16) : *from;
        from += is_escape ? 4 : 1;
    }
    *to = '\0';
    return text;
}

#define ON(word) if (strcmp(command, word) == 0 && (is_known = true))

static bool run_tracepoint(const char *command, const uint64_t *n, char *text)
{
    static uint32_t indirect[] = {640, 480, 7};
    bool is_known = false;
    next_time = n[0];
    /* clang-format off */
    ON("start_draw") trace_start_draw(trace);
    ON("end_draw") trace_end_draw(trace, n[1], n[2]);
    ON("begin_label") trace_begin_label(trace, text);
    ON("end_label") trace_end_label(trace);
    ON("dma_on") trace_dma_on(trace, "another stream");
    ON("dma_off") trace_dma_off(trace);
    ON("surface") trace_surface(trace, &(struct surface){n[1], text});
    ON("types") trace_types(trace, -5, UINT64_MAX, -300, 0.5f, true, TILING_Y, 0xabc, -24, 4,
                            "partial", "briefly");
    ON("dispatch") trace_dispatch(trace, (struct rearview_gpu_address){indirect, 0}, n[1],
                                  (struct rearview_gpu_address){indirect, 8});
    ON("stall") trace_stall(trace);
    /* clang-format on */
    return is_known;
}

static bool run_command(const char *command, const uint64_t *n, char *text)
{
    bool is_known = false;
    ON("context") /* number, timestamps per buffer, flags, name */
    {
        struct rearview_gpu_callbacks callbacks = {
            create_buffer,     delete_buffer, record_timestamp, read_timestamp,
            delete_flush_data, capture_data,  read_data,        n[1]};
        devices[n[0]].context = rearview_gpu_context_new(text, &callbacks, &devices[n[0]], n[2]);
    }
    ON("trace") /* number, context */
    {
        if (!traces[n[0]])
            traces[n[0]] = rearview_gpu_trace_new(devices[n[1]].context, "its stream");
        trace = traces[n[0]];
    }
    ON("clone") /* trace, position, position, how much later it runs */
    {
        copy_delay = n[3];
        rearview_gpu_clone(traces[n[0]], positions[n[1]], positions[n[2]], trace, NULL, copy);
    }
    ON("submit")
    {
        flow = rearview_gpu_submit_begin("submit");
        rearview_gpu_submit_end(flow);
    }
    ON("flood") /* how many batches, of how many bytes */
    {
        static const struct rearview_gpu_tracepoint blob = {.name = "blob"};
        uint64_t refused = 0;
        for (uint64_t i = 0; i < n[0]; i++) {
            refused += !rearview_gpu_append(trace, NULL, &blob, n[1]);
            rearview_gpu_flush(trace, NULL, 0, 0);
            rearview_gpu_process(trace->context, false);
        }
        fprintf(stderr, "{\"refused\": %" PRIu64 "}\n", refused);
    }
    ON("child") /* the time of its one event */
    {
        pid_t child = fork();
        if (child == 0) {
            run_command("context", (uint64_t[]){COUNT - 1, 0, 0}, "child");
            run_command("trace", (uint64_t[]){COUNT - 1, COUNT - 1}, "");
            run_tracepoint("start_draw", n, "");
            rearview_gpu_flush(trace, NULL, 0, 0);
            rearview_gpu_finish(trace->context);
            _exit(0);
        }
        waitpid(child, NULL, 0);
    }
    /* clang-format off */
    ON("position") positions[n[0]] = rearview_gpu_position(trace);
    ON("disable") rearview_gpu_disable(trace, positions[n[0]], positions[n[1]]);
    ON("reset") rearview_gpu_trace_reset(trace);
    ON("flush") rearview_gpu_flush(trace, (void *)(uintptr_t)n[0], flow, n[1]);
    ON("process") rearview_gpu_process(trace->context, false);
    ON("end_frame") rearview_gpu_process(trace->context, true);
    ON("set_frame") rearview_gpu_set_frame(trace->context, n[0]);
    ON("finish") rearview_gpu_finish(trace->context);
    ON("lose") rearview_gpu_lose(trace->context, n[0], text);
    ON("hang") pthread_mutex_lock(&gpu_is_busy);
    ON("recover") pthread_mutex_unlock(&gpu_is_busy);
    ON("buffers_fail") buffers_fail = n[0];
    ON("clock") device_clock = rearview_gpu_clock_new(1e9 / n[0], n[1]);
    ON("pair") rearview_gpu_clock_add(device_clock, n[0], n[1]);
    ON("convert") printf("%" PRIu64 "\n", rearview_gpu_clock_to_ns(device_clock, n[0], n[1]));
    ON("free") free_all();
    ON("exit") exit(0);
    ON("say") fprintf(stderr, "%s, %s\n", text, trace && rearview_gpu_is_on(trace) ? "on" : "off");
    ON("threads") fprintf(stderr, "threads %d\n", thread_count());
    /* clang-format on */
    return is_known;
}

int main(void)
{
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        char *rest = line, *command = strsep(&rest, " \n");
        uint64_t numbers[4] = {0};
        for (int i = 0; i < 4 && *rest >= '0' && *rest <= '9'; i++)
            numbers[i] = strtoull(strsep(&rest, " \n"), NULL, 10);
        char *text = unescaped(strsep(&rest, "\n"));
        if (!run_tracepoint(command, numbers, text) && !run_command(command, numbers, text))
            abort();
        memset(text, '#', strlen(text));
    }
    free(line);
    free_all();
    rearview_gpu_clock_free(device_clock);
    fprintf(stderr, "{\"live_buffers\": %d, \"copies\": %d}\n", live_buffers, copy_count);
    return 0;
}
