/* maze SECONDS: spins on stacks that never repeat, so its history is large and hard to compress. */
#include "workload.h"

static void step(int levels);

#define ROOM(name)              \
    FRAME void name(int levels) \
    {                           \
        step(levels);           \
    }

ROOM(north)
ROOM(south)
ROOM(east)
ROOM(west)

static inline __attribute__((always_inline)) void step(int levels)
{
    static void (*const rooms[])(int) = {north, south, east, west};
    if (levels)
        rooms[random() % 4](levels - 1);
    else
        spin(0.0002);
}

int main(int argc, char **argv)
{
    FOR_CPU_SECONDS(atof(argv[argc - 1]))
    {
        step(200);
    }
    TELL("done");
    return 0;
}
