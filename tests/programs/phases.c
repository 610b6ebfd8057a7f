/* phases EARLY LATE: a thread parks for good while main spins in one function, then in another. */
#include <pthread.h>

#include "workload.h"

FRAME void *parked(void *unused)
{
    prctl(PR_SET_NAME, "parked-thread");
    pause();
    return unused;
}

FRAME void early_phase(double seconds)
{
    spin(seconds);
}

FRAME void late_phase(double seconds)
{
    spin(seconds);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, parked, NULL);
    await_go();
    early_phase(atof(argv[1]));
    late_phase(atof(argv[argc - 1]));
    TELL("{\"end\": %" PRIu64 "}", now_ns(CLOCK_MONOTONIC));
    return 0;
}
