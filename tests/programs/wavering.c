/* wavering SHARE: one call of request() computes for 60 ms, and that share of it five calls deeper.
 * It prints how long that took. */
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
    uint64_t began_ns = now_ns(CLOCK_MONOTONIC);
    request(atof(argv[argc - 1]));
    TELL("{\"took_ns\": %" PRIu64 "}", now_ns(CLOCK_MONOTONIC) - began_ns);
}
