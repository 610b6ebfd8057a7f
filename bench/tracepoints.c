/* Prints the nanoseconds that an event takes, for librearview and a bare ring in turns, or with
 * WITH_LTTNG, for LTTng-UST. Each is the median of short batches, which an interruption spoils only
 * one at a time. */
#include <rearview/trace.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "source/inprocess/layout.h"

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tracepoints_lttng.h"
#endif

#define EVENTS 4096
#define BATCHES 401

/* As large as librearview's. */
static struct ring_record ring[65536];
static volatile uint64_t head;

static inline void store(uint16_t type, uint32_t name)
{
    uint64_t at = head;
    ((volatile struct ring_record *)ring)[at % 65536] =
        (struct ring_record){type, 0, name, read_counter()};
    head = at + 1;
}

static void bare(void)
{
    for (int i = 0; i < EVENTS / 2; i++) {
        store(RING_RECORD_BEGIN, 1);
        store(RING_RECORD_END, 0);
    }
}

static void traced(void)
{
    for (int i = 0; i < EVENTS / 2; i++) {
#ifdef WITH_LTTNG
        lttng_ust_tracepoint(bench, begin, 1);
        lttng_ust_tracepoint(bench, end);
#else
        REARVIEW_ZONE("zone");
#endif
    }
}

/* For counting its branches. */
void one_tracepoint(void)
{
    REARVIEW_BEGIN("zone");
}

static double time_ns(void (*batch)(void))
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    batch();
    clock_gettime(CLOCK_MONOTONIC, &end);
    return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) /
           EVENTS;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times)
{
    qsort(times, BATCHES, sizeof *times, by_value);
    return times[BATCHES / 2];
}

int main(int argc, char **argv)
{
    static double traced_ns[BATCHES], bare_ns[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        bare_ns[i] = time_ns(bare);
        traced_ns[i] = time_ns(traced);
        usleep(2000); /* A full ring would make events cheaper. */
    }
    FILE *out = fopen(argv[argc - 1], "w");
    fprintf(out, "{\"traced\": %f, \"bare\": %f, \"events\": %d}\n", median(traced_ns),
            median(bare_ns), EVENTS * BATCHES);
    return fclose(out);
}
