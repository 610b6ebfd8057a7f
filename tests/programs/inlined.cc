// inlined SECONDS: spins, and then sleeps, inside calls that are inlined into each other.
#include "workload.h"

static volatile long sink;

namespace mill
{
template <typename T> struct Stone {
    __attribute__((always_inline)) void grind(T rounds)
    {
        for (T i = 0; i < rounds; i++) // LOOP
            sink = sink * 3 + i;       // HOT
    }
};

FRAME void turn(long rounds)
{
    if (rounds) {
        Stone<long> stone;
        stone.grind(rounds); // GRIND
    }
}
} // namespace mill

INLINE void count()
{
    sink = 0;
}

// Its first instruction is an inlined one.
FRAME void start_work()
{
    count();
}

INLINE void shift(double seconds)
{
    FOR_CPU_SECONDS(seconds)
    {
        mill::turn(100000); // TURN
        mill::turn(100001); // AGAIN
    }
}

int main(int argc, char **argv)
{
    start_work();                // START
    shift(atof(argv[argc - 1])); // SHIFT
    nap(0.005);                  // NAP
    return 0;
}
