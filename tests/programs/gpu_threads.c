/* Uses GPU contexts from many threads at once, for ThreadSanitizer: some share a context, a clock
 * and a trace to clone, and one makes and frees contexts. It prints what was sent and what came. */
#include <pthread.h>
#include <rearview/gpu_trace.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SUBMITTERS 3
#define ROUNDS 300

static struct rearview_gpu_clock *device_clock;
static struct rearview_gpu_context *shared_context;
static struct rearview_gpu_trace *secondary;
static atomic_long sent, seen, flushes, deletions;

static uint64_t read_ticks(void *driver)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * UINT64_C(1000000000) + now.tv_nsec) / 80;
}

static void *create_buffer(void *driver, uint32_t count)
{
    return calloc(count, sizeof(uint64_t));
}

static void delete_buffer(void *driver, void *buffer)
{
    free(buffer);
}

static void record(void *driver, void *stream, void *buffer, uint32_t index, uint32_t flags)
{
    ((uint64_t *)buffer)[index] = read_ticks(driver);
}

static uint64_t read_back(void *driver, void *buffer, uint32_t index, uint32_t flags, void *data)
{
    ++*(int *)data;
    return rearview_gpu_clock_to_ns(device_clock, ((uint64_t *)buffer)[index], 0);
}

static void delete_flush_data(void *driver, void *flush_data)
{
    deletions++;
    free(flush_data);
}

static void copy(void *driver, void *stream, void *from, uint32_t from_index, void *to,
                 uint32_t to_index, uint32_t count)
{
    memcpy((uint64_t *)to + to_index, (uint64_t *)from + from_index, count * sizeof(uint64_t));
}

static void describe(struct rearview_gpu_fields *fields, const void *payload)
{
    rearview_gpu_field(fields, "round", "%d", *(const int *)payload);
}

static void count(const struct rearview_gpu_event *event)
{
    seen++;
}

static const struct rearview_gpu_callbacks callbacks = {
    create_buffer, delete_buffer, record, read_back, delete_flush_data, .timestamps_per_buffer = 3};
static const struct rearview_gpu_tracepoint tracepoints[] = {
    {"begin", REARVIEW_GPU_BEGIN, .range = "job", .describe = describe, .hook = count},
    {"end", REARVIEW_GPU_END, .range = "job", .describe = describe, .hook = count}};

static void add_job(struct rearview_gpu_trace *trace, int round)
{
    for (int i = 0; i < 2; i++)
        *(int *)rearview_gpu_append(trace, NULL, &tracepoints[i], sizeof(int)) = round;
}

static void submit(struct rearview_gpu_context *context, int round)
{
    struct rearview_gpu_trace *trace = rearview_gpu_trace_new(context, NULL);
    if (round % 7) {
        add_job(trace, round);
        rearview_gpu_clone(secondary, 0, rearview_gpu_position(secondary), trace, NULL, copy);
        sent += 4;
    }
    uint64_t flow = rearview_gpu_submit_begin("submit");
    rearview_gpu_submit_end(flow);
    flushes++;
    rearview_gpu_flush(trace, calloc(1, sizeof(int)), flow, REARVIEW_GPU_DELETE_FLUSH_DATA);
    rearview_gpu_trace_free(trace);
    rearview_gpu_process(context, round % 3 == 0);
    if (round % 50 == 0) {
        rearview_gpu_clock_correlate(device_clock, read_ticks, NULL);
        rearview_gpu_lose(context, 1, "imagined events");
        rearview_gpu_finish(context);
    }
}

static void *share_a_context(void *unused)
{
    for (int round = 0; round < ROUNDS; round++)
        submit(shared_context, round);
    return NULL;
}

static void *churn_contexts(void *unused)
{
    for (int round = 0; round < ROUNDS / 10; round++) {
        struct rearview_gpu_context *context = rearview_gpu_context_new("own", &callbacks, NULL, 0);
        submit(context, round);
        rearview_gpu_context_free(context);
    }
    return NULL;
}

int main(void)
{
    device_clock = rearview_gpu_clock_new(80, 36);
    rearview_gpu_clock_correlate(device_clock, read_ticks, NULL);
    shared_context = rearview_gpu_context_new("shared", &callbacks, NULL, 0);
    secondary = rearview_gpu_trace_new(shared_context, NULL);
    add_job(secondary, -1);

    pthread_t threads[SUBMITTERS + 2];
    for (int i = 0; i < SUBMITTERS + 2; i++)
        pthread_create(&threads[i], NULL, i < SUBMITTERS ? share_a_context : churn_contexts, NULL);
    for (int i = 0; i < SUBMITTERS + 2; i++)
        pthread_join(threads[i], NULL);

    rearview_gpu_trace_free(secondary);
    rearview_gpu_context_free(shared_context);
    rearview_gpu_clock_free(device_clock);
    printf("{\"sent\": %ld, \"seen\": %ld, \"flushes\": %ld, \"deletions\": %ld}\n", sent, seen,
           flushes, deletions);
    return 0;
}
