/* hard_calls MODE: makes calls of handle() that are hard to time from stacks. Prints the length of
 * the longest, and how many took over 100 ms. */
#include <pthread.h>
#include <sched.h>

#include "workload.h"

#define LONG_SECONDS 0.15
#define IDLE_THREADS 1000
#define RIVALS 15

static uint64_t longest_ns;
static int long_calls, requests_left = 300;

FRAME void with_large_frame(double seconds, bool waits)
{
    volatile char buffer[65536];
    buffer[0] = 0;
    if (waits)
        nap(seconds);
    else
        spin(seconds);
    buffer[1] = buffer[0];
}

FRAME void handle(double seconds, bool waits)
{
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    with_large_frame(seconds, waits);
    uint64_t length = now_ns(CLOCK_MONOTONIC) - start;
    longest_ns = length > longest_ns ? length : longest_ns;
    long_calls += length > 100000000;
}

FRAME bool next_request(void)
{
    return requests_left--;
}

/* Nothing in its registers or on its stack tells one call from the next. */
FRAME void short_calls(bool waits)
{
    while (next_request())
        handle(0.001, waits);
}

/* Nothing inside it tells one call from the next. */
FRAME void twin(void)
{
    for (volatile int i = 0; i < 1000000; i++)
        continue;
}

/* A server that sleeps between calls, and then falls behind. Only the sleeps are counted. */
FRAME void backlog(bool has_twins)
{
    for (int i = 0; i < 20; i++) {
        nap(0.01);
        requests_left = i == 19 ? 300 : 1;
        while (next_request())
            has_twins ? twin() : handle(0.001, false);
    }
}

FRAME void spikes(void)
{
    for (int i = 0; i < 20; i++) {
        handle(i % 10 == 9 ? LONG_SECONDS : 0.0005, i > 10);
        nap(0.005);
    }
}

static pthread_barrier_t gate;

static void *crowd_in(void *unused)
{
    pthread_barrier_wait(&gate);
    spin(0.004);
    return unused;
}

/* It loses its CPU as soon as it has begun. */
FRAME void crowded_out(void)
{
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    pthread_barrier_wait(&gate);
    sched_yield();
    spin(0.12);
    TELL("{\"start\": %" PRIu64 ", \"cpu\": %" PRIu64 "}", start, now_ns(CLOCK_PROCESS_CPUTIME_ID));
}

static void share_a_cpu(void)
{
    cpu_set_t cpu = {0};
    pthread_t thread;
    CPU_SET(sched_getcpu(), &cpu);
    sched_setaffinity(0, sizeof cpu, &cpu);
    pthread_barrier_init(&gate, NULL, RIVALS + 1);
    for (int i = 0; i < RIVALS; i++)
        pthread_create(&thread, NULL, crowd_in, NULL);
    nap(0.1);
}

FRAME void in_bursts(void)
{
    spin(0.001);
}

FRAME void in_one_go(void)
{
    spin(0.1);
}

/* Each of the two gets half of the CPU time. */
static void bursts(void)
{
    for (int round = 0; round < 2; round++) {
        FOR_CPU_SECONDS(0.1)
        {
            in_bursts();
            nap(0.002);
        }
        in_one_go();
    }
}

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void start_idle_threads(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 17);
    for (int i = 0; i < IDLE_THREADS; i++)
        pthread_create(&thread, &attributes, idle, NULL);
    nap(0.4);
}

int main(int argc, char **argv)
{
    const char *mode = argv[argc - 1];
    if (strcmp(mode, "crowd") == 0)
        start_idle_threads();
    if (strcmp(mode, "rivals") == 0)
        share_a_cpu();
    if (strcmp(mode, "rivals") == 0)
        crowded_out();
    else if (strncmp(mode, "short", 5) == 0)
        short_calls(strcmp(mode, "short_waits") == 0);
    else if (strcmp(mode, "backlog") == 0 || strcmp(mode, "twins") == 0)
        backlog(strcmp(mode, "twins") == 0);
    else if (strcmp(mode, "bursts") == 0)
        bursts();
    else
        spikes();
    TELL("{\"longest\": %" PRIu64 ", \"long_calls\": %d}", longest_ns, long_calls);
    return 0;
}
