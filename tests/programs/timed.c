/* timed SCENARIO: calls of known length among many short ones, for an exact --on-slow. It is built
 * with tail calls, and tells how long the slow call took from outside. No short call took longer
 * than `runner_up`. */
#include <setjmp.h>

#include "workload.h"

#define SLOW_S 0.25

static volatile long sink;
static uint64_t runner_up_ns;
static jmp_buf landing;

FRAME void leaf(void)
{
    sink++;
}

FRAME void culprit(void)
{
    nap(SLOW_S);
    sink++;
}

FRAME void serve(int how)
{
    if (how == 1)
        culprit();
    else if (how == 2)
        pause();
    else if (how == 3)
        longjmp(landing, 1);
    leaf();
    sink++;
}

/* Its work is done by the function that it jumps to. */
FRAME void hand_on(int how)
{
    sink++;
    serve(how);
}

FRAME int sleep_by_jump(void)
{
    return usleep(SLOW_S * 1e6);
}

FRAME void short_calls(long count)
{
    for (; count > 0; count -= 1000) {
        uint64_t start = now_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < 1000; i++)
            hand_on(0);
        uint64_t batch_ns = now_ns(CLOCK_MONOTONIC) - start;
        runner_up_ns = batch_ns > runner_up_ns ? batch_ns : runner_up_ns;
    }
}

FRAME void blink(void)
{
    for (uint64_t until = now_ns(CLOCK_MONOTONIC) + 100000; now_ns(CLOCK_MONOTONIC) < until;)
        continue;
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 1 ? argv[1] : "";
    if (strcmp(scenario, "late") == 0)
        await_go();
    short_calls(strcmp(scenario, "hang") == 0 ? 0 : 100000);
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    if (strcmp(scenario, "hang") == 0) {
        serve(2);
    } else if (strcmp(scenario, "library") == 0) {
        sleep_by_jump();
    } else if (strcmp(scenario, "blink") == 0) {
        blink();
    } else if (strcmp(scenario, "longjmp") != 0) {
        hand_on(1);
    } else if (setjmp(landing)) {
        nap(SLOW_S);
    } else {
        serve(3);
    }
    uint64_t end = now_ns(CLOCK_MONOTONIC);
    short_calls(400000); /* More than a ring holds. */
    TELL("{\"start\": %" PRIu64 ", \"end\": %" PRIu64 ", \"runner_up\": %" PRIu64 "}", start, end,
         runner_up_ns);
    if (strcmp(scenario, "late") == 0)
        await_go();
    return 0;
}
