/* chain SECONDS [wait|crash]: spins in main > outer > middle > inner.
 * -DLABEL=... gives inner another symbol. */
#include "workload.h"

#ifdef LABEL
void inner(double seconds) __asm__(LABEL);
#endif

/* Lies just before inner, to lend its name to a symbolizer that takes the nearest symbol. */
FRAME void neighbour(void)
{
    puts("never called");
}

FRAME void inner(double seconds)
{
    spin(seconds);
}

FRAME void middle(double seconds)
{
    inner(seconds);
}

FRAME void outer(double seconds)
{
    middle(seconds);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 2 ? argv[2] : "";
    if (strcmp(mode, "wait") == 0)
        await_go();
    if (strcmp(mode, "idle") == 0)
        nap(0.02);
    outer(atof(argv[1]));
    if (strcmp(mode, "crash") == 0)
        __builtin_trap();
    TELL("done");
    return 0;
}
