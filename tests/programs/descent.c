/* descent SECONDS: spins for about that long in each of main > level1 > ... > level12, on the way
 * down. */
#include "workload.h"

/* It calls nothing, not even the clock, so every sample finds the frame pointers in order. */
INLINE void count(double seconds)
{
    for (long turns = (long)(seconds * 2e9); turns > 0; turns--)
        __asm__ volatile("");
}

#define LEVEL(number, next)                  \
    FRAME void level##number(double seconds) \
    {                                        \
        count(seconds);                      \
        next;                                \
    }

FRAME void bottom(void)
{
}

LEVEL(12, bottom())
LEVEL(11, level12(seconds))
LEVEL(10, level11(seconds))
LEVEL(9, level10(seconds))
LEVEL(8, level9(seconds))
LEVEL(7, level8(seconds))
LEVEL(6, level7(seconds))
LEVEL(5, level6(seconds))
LEVEL(4, level5(seconds))
LEVEL(3, level4(seconds))
LEVEL(2, level3(seconds))
LEVEL(1, level2(seconds))

int main(int argc, char **argv)
{
    level1(argc > 1 ? atof(argv[1]) : 0);
    return 0;
}
