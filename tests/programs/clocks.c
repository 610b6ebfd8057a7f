/* Sleeps once, and prints every clock as it was before and after. */
#include "workload.h"

static void tell_clocks(const char *when)
{
    TELL("{\"%s\": {\"mono\": %" PRIu64 ", \"mono_raw\": %" PRIu64 ", \"boot\": %" PRIu64
         ", \"wall\": %" PRIu64 "}}",
         when, now_ns(CLOCK_MONOTONIC), now_ns(CLOCK_MONOTONIC_RAW), now_ns(CLOCK_BOOTTIME),
         now_ns(CLOCK_REALTIME));
}

int main(void)
{
    tell_clocks("before");
    nap(0.1);
    tell_clocks("after");
    return 0;
}
