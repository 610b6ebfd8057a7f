/* A pool of idle threads, as many as its argument says. On its cue, the last of them spins, starts
 * a thread that spins, starts many that spin for less than a sampling period, rests, and spins
 * again. With a second argument it only sleeps for a moment. */
#include <pthread.h>

#include "workload.h"

#define BRIEF_COUNT 600

static pthread_t start(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, argument))
        exit(1);
    return thread;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

FRAME static void spin_first(void)
{
    spin(0.1);
}

FRAME static void *spin_in_child(void *unused)
{
    spin(0.1);
    return unused;
}

FRAME static void *spin_briefly(void *unused)
{
    FOR_CPU_SECONDS(0.0003)
    {
        for (int i = 0; i < 5000; i++)
            __asm__ volatile("");
    }
    return unused;
}

FRAME static void spin_last(void)
{
    spin(0.1);
}

FRAME static void sleep_after_idling(void)
{
    nap(0.1);
}

static void *work(void *only_sleeps)
{
    await_go();
    if (only_sleeps) {
        sleep_after_idling();
        exit(0);
    }
    spin_first();
    pthread_join(start(spin_in_child, NULL), NULL);
    pthread_t brief[BRIEF_COUNT];
    for (int i = 0; i < BRIEF_COUNT; i++)
        brief[i] = start(spin_briefly, NULL);
    for (int i = 0; i < BRIEF_COUNT; i++)
        pthread_join(brief[i], NULL);
    nap(1.2);
    spin_last();
    exit(0);
}

int main(int argc, char **argv)
{
    for (int i = 2; i < atoi(argv[1]); i++)
        start(idle, NULL);
    pthread_join(start(work, argc > 2 ? argv[2] : NULL), NULL);
}
