/* A library whose functions end by jumping elsewhere. With -DHOST it is the program that calls one:
 * forwarder FUNCTION SECONDS. */
#include "workload.h"

void exported_work(double seconds);
void to_own_export(double seconds);
void to_callback(void (*callback)(double), double seconds);

#ifndef HOST
FRAME void exported_work(double seconds)
{
    spin(seconds);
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
    one_call_site(quick_callback, 0);
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    if (strcmp(argv[1], "to_own_export") == 0)
        pointer(seconds);
    else
        one_call_site(exported_work, seconds);
    TELL("{\"start\": %" PRIu64 ", \"end\": %" PRIu64 ", \"tid\": %d}", start,
         now_ns(CLOCK_MONOTONIC), gettid());
    return 0;
}
#endif
