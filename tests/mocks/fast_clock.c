/* Plays a CLOCK_MONOTONIC that runs 50 times too fast, for what happens only once a second. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SPEED 50
#define SECOND 1000000000LL

int clock_gettime(clockid_t clock, struct timespec *time)
{
    static long long first_ns;
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (clock != CLOCK_MONOTONIC)
        return result;
    long long ns = time->tv_sec * SECOND + time->tv_nsec;
    if (!first_ns)
        first_ns = ns;
    ns = first_ns + (ns - first_ns) * SPEED;
    *time = (struct timespec){ns / SECOND, ns % SECOND};
    return result;
}
