/* shares SECONDS: splits its CPU time unevenly between two functions, and times them itself. */
#include "workload.h"

FRAME void larger_share(double seconds)
{
    spin(seconds);
}

FRAME void smaller_share(double seconds)
{
    spin(seconds);
}

int main(int argc, char **argv)
{
    double seconds = atof(argv[argc - 1]);
    uint64_t start = now_ns(CLOCK_THREAD_CPUTIME_ID), began = now_ns(CLOCK_MONOTONIC);
    larger_share(seconds * 0.75);
    uint64_t middle = now_ns(CLOCK_THREAD_CPUTIME_ID);
    smaller_share(seconds * 0.25);
    TELL("{\"larger_share\": %" PRIu64 ", \"smaller_share\": %" PRIu64 ", \"wall\": %" PRIu64 "}",
         middle - start, now_ns(CLOCK_THREAD_CPUTIME_ID) - middle, now_ns(CLOCK_MONOTONIC) - began);
    return 0;
}
