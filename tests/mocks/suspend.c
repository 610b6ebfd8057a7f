/* Plays a machine that is suspended for an hour at the moment when the file $SUSPENDED appears:
 * CLOCK_BOOTTIME and CLOCK_REALTIME go on meanwhile, and the other clocks do not. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if ((clock == CLOCK_BOOTTIME || clock == CLOCK_REALTIME) && !access(getenv("SUSPENDED"), F_OK))
        time->tv_sec += 3600;
    return result;
}
