/* A library for Python to call. */
#include <time.h>

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void spin_in_c(double seconds)
{
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}
