/* crowd SECONDS: three threads share one CPU, and each spins and sleeps for that long.
 * Each prints what its own clocks and the scheduler's statistics say of it. */
#include <pthread.h>
#include <sched.h>

#include "workload.h"

static double seconds;

FRAME void *jostle(void *unused)
{
    spin(seconds);
    nap(seconds);
    uint64_t queued = 0;
    FILE *statistics = fopen("/proc/thread-self/schedstat", "r");
    if (statistics)
        (void)!fscanf(statistics, "%*u %" SCNu64, &queued);
    TELL("{\"%d\": {\"cpu\": %" PRIu64 ", \"queued\": %" PRIu64 ", \"end\": %" PRIu64 "}}",
         gettid(), now_ns(CLOCK_THREAD_CPUTIME_ID), queued, now_ns(CLOCK_MONOTONIC));
    return unused;
}

int main(int argc, char **argv)
{
    seconds = atof(argv[argc - 1]);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t threads[3];
    TELL("{\"start\": %" PRIu64 "}", now_ns(CLOCK_MONOTONIC));
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, jostle, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
