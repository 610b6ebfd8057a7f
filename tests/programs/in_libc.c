/* in_libc SECONDS: spends that long in each of several places that the C library has called. */
#include <pthread.h>
#include <signal.h>

#include "workload.h"

static double seconds;

FRAME int compare(const void *a, const void *b)
{
    spin(seconds);
    return 0;
}

FRAME void sort_numbers(void)
{
    qsort((int[]){1, 2}, 2, sizeof(int), compare);
}

FRAME void on_signal(int number)
{
    spin(seconds);
}

FRAME void raise_signal(void)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    signal(SIGUSR1, SIG_DFL);
    __asm__ volatile("");
}

FRAME void *in_thread(void *unused)
{
    spin(seconds);
    return NULL;
}

FRAME int doze(void)
{
    return usleep((useconds_t)(seconds * 2e6)) + 1;
}

int main(int argc, char **argv)
{
    seconds = atof(argv[1]);
    sort_numbers();
    raise_signal();
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    return doze() - 1;
}
