/* wavering SHARE: one call of request() computes for 60 ms, and that share of it five calls deeper.
 * It prints how long that took. */
#include <sched.h>

#include "workload.h"

FRAME static void descend(int depth, double seconds)
{
    if (depth)
        descend(depth - 1, seconds);
    else
        spin(seconds);
    __asm__ volatile("");
}

FRAME static void plan(double share)
{
    spin(0.06 * (1 - share));
    descend(4, 0.06 * share);
    __asm__ volatile("");
}

FRAME void request(double share)
{
    plan(share);
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    /* At a real-time priority, it does not wait for a CPU on a busy machine. */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    uint64_t began_ns = now_ns(CLOCK_MONOTONIC);
    request(atof(argv[argc - 1]));
    TELL("{\"took_ns\": %" PRIu64 "}", now_ns(CLOCK_MONOTONIC) - began_ns);
}
