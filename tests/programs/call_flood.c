/* Makes as many calls as it is told to, in an order that no compressor can foresee. */
#include <stdint.h>
#include <stdlib.h>

static volatile uint64_t total;

#define LEAF(n)                                          \
    __attribute__((noinline)) static void leaf_##n(void) \
    {                                                    \
        total += n;                                      \
    }
#define EACH(DO) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8)
#define LISTED(n) leaf_##n,

EACH(LEAF)

int main(int argc, char **argv)
{
    static void (*const leaves[])(void) = {EACH(LISTED)};
    uint64_t state = 1;
    for (long left = argc > 1 ? atol(argv[1]) : 0; left > 0; left--) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        leaves[state >> 61]();
    }
    return 0;
}
