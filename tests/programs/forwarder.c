/* A library whose functions end by jumping elsewhere. With -DHOST it is the program that calls one:
 * forwarder FUNCTION SECONDS. It prints the times of that call as calls.c does. */
#include "workload.h"

extern uint64_t entered, leaving;
void exported_work(double seconds);
void to_own_export(double seconds);
void to_callback(void (*callback)(double), double seconds);

#ifndef HOST
uint64_t entered, leaving;

FRAME void exported_work(double seconds)
{
    entered = now_ns(CLOCK_MONOTONIC);
    spin(seconds);
    leaving = now_ns(CLOCK_MONOTONIC);
}

void to_own_export(double seconds)
{
    exported_work(seconds);
}

void to_callback(void (*callback)(double), double seconds)
{
    callback(seconds);
}
#else
FRAME void quick_callback(double seconds)
{
    (void)seconds;
}

FRAME void one_call_site(void (*callback)(double), double seconds)
{
    to_callback(callback, seconds);
}

int main(int argc, char **argv)
{
    void (*volatile pointer)(double) = to_own_export;
    double seconds = atof(argv[argc - 1]);
    uint64_t quick_start = now_ns(CLOCK_MONOTONIC);
    one_call_site(quick_callback, 0);
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    if (strcmp(argv[1], "to_own_export") == 0)
        pointer(seconds);
    else
        one_call_site(exported_work, seconds);
    uint64_t end = now_ns(CLOCK_MONOTONIC);
    TELL("{\"start\": %" PRIu64 ", \"entered\": %" PRIu64 ", \"leaving\": %" PRIu64
         ", \"end\": %" PRIu64 ", \"runner_up\": %" PRIu64 ", \"tid\": %d}",
         start, entered, leaving, end, start - quick_start, gettid());
    return 0;
}
#endif
