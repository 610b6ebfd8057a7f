// instances SECONDS: calls twelve instances of one template, over and over. Then one of them runs
// that long and another sleeps that long, and it prints the times of each.
#include <utility>

#include "workload.h"

namespace
{
template <int N> FRAME void step(double running, double sleeping)
{
    if (running > 0)
        spin(running);
    if (sleeping > 0)
        nap(sleeping + N * 1e-9);
}

template <int... N> void step_all(std::integer_sequence<int, N...>)
{
    (step<N>(0, 0), ...);
}

void timed(void (*function)(double, double), double running, double sleeping)
{
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    function(running, sleeping);
    TELL("{\"start\": %" PRIu64 ", \"end\": %" PRIu64 "}", start, now_ns(CLOCK_MONOTONIC));
}
} // namespace

int main(int, char **argv)
{
    for (int i = 0; i < 10; i++)
        step_all(std::make_integer_sequence<int, 12>());
    timed(step<6>, atof(argv[1]), 0);
    timed(step<7>, 0, atof(argv[1]));
    nap(0.01);
}
