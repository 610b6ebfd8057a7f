/* Prints the nanoseconds of the submitting thread's CPU time that a GPU tracepoint takes, with its
 * share of the flush and the hand-over, and those of a clock_gettime call. The worker reads every
 * event. Short rounds alternate, so that a change in the machine's speed hits all alike. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "bench_tracepoints.h"

#define EVENTS 200000
#define ROUNDS 25

static void *create_buffer(void *driver, uint32_t count)
{
    return driver;
}

static void delete_buffer(void *driver, void *buffer)
{
}

static void record(void *driver, void *stream, void *buffer, uint32_t index, uint32_t flags)
{
}

static uint64_t read_back(void *driver, void *buffer, uint32_t index, uint32_t flags, void *data)
{
    return index + 1;
}

static double now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static double time_clock(void)
{
    struct timespec now;
    double start = now_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < EVENTS; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
    return (now_ns(CLOCK_THREAD_CPUTIME_ID) - start) / EVENTS;
}

static double time_appends(struct rearview_gpu_trace *trace, int batch_size)
{
    double start = now_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int done = 0; done < EVENTS; done += batch_size) {
        for (int i = 0; i < batch_size; i += 2) {
            trace_start_draw(trace);
            trace_end_draw(trace, i, 1);
        }
        rearview_gpu_flush(trace, NULL, 0, 0);
        rearview_gpu_process(trace->context, false);
    }
    double elapsed = now_ns(CLOCK_THREAD_CPUTIME_ID) - start;
    rearview_gpu_finish(trace->context);
    return elapsed / EVENTS;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
    qsort(values, ROUNDS, sizeof(*values), compare);
    return values[ROUNDS / 2];
}

int main(void)
{
    struct rearview_gpu_callbacks callbacks = {create_buffer, delete_buffer, record, read_back};
    struct rearview_gpu_trace *on = rearview_gpu_trace_new(
        rearview_gpu_context_new("on", &callbacks, &callbacks, REARVIEW_GPU_ALWAYS_ON), NULL);
    struct rearview_gpu_trace *off =
        rearview_gpu_trace_new(rearview_gpu_context_new("off", &callbacks, &callbacks, 0), NULL);
    double clock[ROUNDS], large[ROUNDS], small[ROUNDS], idle[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        clock[round] = time_clock();
        large[round] = time_appends(on, 1000);
        small[round] = time_appends(on, 10);
        idle[round] = time_appends(off, 1000);
    }
    printf("{\"clock\": %f, \"1000\": %f, \"10\": %f, \"off\": %f}\n", median(clock), median(large),
           median(small), median(idle));
    return 0;
}
