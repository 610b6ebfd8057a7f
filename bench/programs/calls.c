/* calls THREADS ROUNDS: each thread makes 10,000 calls a round, nested a few deep, and the median
 * round's nanoseconds a call go to the file `call_ns`.
 *
 * With -DBARE_RING and -finstrument-functions, it traces itself as cheaply as can be: a time stamp
 * and an address into a ring. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define UNTRACED __attribute__((no_instrument_function))
#define CALLS_PER_ROUND 10000

#ifdef BARE_RING
#define RING_EVENTS (1 << 20)

static struct {
    uint64_t ticks;
    void *function;
} ring[RING_EVENTS];
static __thread uint64_t head;

#define HOOK(name)                                                          \
    UNTRACED __attribute__((noipa)) void name(void *function, void *caller) \
    {                                                                       \
        (void)caller;                                                       \
        ring[head % RING_EVENTS].ticks = __builtin_ia32_rdtsc();            \
        ring[head++ % RING_EVENTS].function = function;                     \
    }
HOOK(__cyg_profile_func_enter)
HOOK(__cyg_profile_func_exit)
void *keeps_the_ring = ring;
#endif

static __thread volatile uint64_t state;
static long rounds;

__attribute__((noipa)) void mix(uint64_t value)
{
    state = value * 31 + 7;
}

__attribute__((noipa)) void parse(uint64_t value)
{
    mix(value);
    mix(value + 1);
    state++;
}

__attribute__((noipa)) void handle(uint64_t value)
{
    parse(value);
    mix(value);
    state++;
}

UNTRACED static inline double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

UNTRACED static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

UNTRACED static void *run(void *result)
{
    double *times = calloc((size_t)rounds, sizeof *times);
    for (long round = 0; round < rounds; round++) {
        double start = now_ns();
        for (int i = 0; i < CALLS_PER_ROUND / 5; i++)
            handle((uint64_t)i);
        times[round] = (now_ns() - start) / CALLS_PER_ROUND;
    }
    qsort(times, (size_t)rounds, sizeof *times, by_value);
    *(double *)result = times[rounds / 2];
    return NULL;
}

UNTRACED int main(int argc, char **argv)
{
    double call_ns = 0;
    rounds = argc > 2 ? atol(argv[2]) : 1;
    pthread_t threads[4];
    int count = argc > 1 ? atoi(argv[1]) % 5 : 1;
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, run, &call_ns);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    FILE *out = fopen("call_ns", "w");
    return !out || fprintf(out, "%f\n", call_ns) < 0 || fclose(out);
}
