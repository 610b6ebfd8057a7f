/* waits SECONDS: blocks for that long at each of several call sites, and prints from when to when.
 */
#include <alloca.h>
#include <pthread.h>

#include "workload.h"

static double seconds;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

FRAME void sleeps(void)
{
    nap(seconds);
}

FRAME void *hold(void *barrier)
{
    pthread_mutex_lock(&mutex);
    pthread_barrier_wait(barrier);
    nap(seconds);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

FRAME void locks(void)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

FRAME void sleeps_under_alloca(void)
{
    volatile size_t size = 3000;
    __asm__ volatile("" : : "r"(alloca(size)) : "memory");
    nap(seconds);
}

/* Leaves frames behind, whose return addresses mislead an unwinder that scans the stack. */
FRAME void litter(int levels)
{
    if (levels)
        litter(levels - 1);
}

FRAME void sleeps_under_litter(void)
{
    char uninitialized[8192];
    __asm__ volatile("" : : "r"(uninitialized) : "memory");
    nap(seconds);
}

FRAME void timed(const char *name, void (*site)(void))
{
    litter(600);
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    site();
    TELL("{\"%s\": [%" PRIu64 ", %" PRIu64 "]}", name, start, now_ns(CLOCK_MONOTONIC));
}

int main(int argc, char **argv)
{
    seconds = atof(argv[argc - 1]);
    timed("sleeps", sleeps);
    timed("sleeps_under_alloca", sleeps_under_alloca);
    timed("sleeps_under_litter", sleeps_under_litter);

    pthread_t holder;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&holder, NULL, hold, &barrier);
    pthread_barrier_wait(&barrier);
    timed("locks", locks);
    return pthread_join(holder, NULL);
}
