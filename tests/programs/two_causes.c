/* two_causes: serves requests from stdin, each a letter and a digit N, and prints how long each
 * took. `F` sleeps for 60 + 20 N ms in one function, and `r` for 40 ms in another. */
#include "workload.h"

FRAME static void frequent(int number)
{
    nap(0.06 + 0.02 * number);
}

FRAME static void rare(void)
{
    nap(0.04);
}

FRAME static void serve(char kind, int number)
{
    if (kind == 'F')
        frequent(number);
    else
        rare();
}

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    TELL("ready");
    for (char request[2]; read(STDIN_FILENO, request, 2) == 2;) {
        uint64_t start_ns = now_ns(CLOCK_MONOTONIC);
        serve(request[0], request[1] - '0');
        TELL("{\"%c\": %" PRIu64 "}", request[1], now_ns(CLOCK_MONOTONIC) - start_ns);
    }
    return 0;
}
