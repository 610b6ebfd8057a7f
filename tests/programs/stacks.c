/* stacks SECONDS SHAPE [ARGUMENT]: spins on a stack that is hard to unwind. */
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>

#include "workload.h"

static double seconds;
static jmp_buf landing;

FRAME void leaf(void)
{
    spin(seconds);
}

FRAME void on_signal(int number)
{
    (void)number;
    leaf();
}

FRAME void interrupted(void)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
}

FRAME void read_clock(void)
{
    FOR_CPU_SECONDS(seconds)
    {
        for (int i = 0; i < 5000; i++)
            now_ns(CLOCK_MONOTONIC);
    }
}

FRAME void descend(int levels)
{
    if (levels > 1)
        descend(levels - 1);
    else if (levels == 1) {
        spin(seconds / 1000);
        longjmp(landing, 1);
    }
}

FRAME void jump_often(void)
{
    for (volatile int i = 0; i < 1000; i++)
        if (!setjmp(landing))
            descend(5);
}

/* Each level takes 1 KiB and a little more. */
FRAME void recurse(int levels)
{
    char pad[1024];
    __asm__ volatile("" : : "r"(pad) : "memory");
    if (levels > 1)
        recurse(levels - 1);
    else
        leaf();
}

FRAME void call_library(const char *path)
{
    ((void (*)(void (*)(void)))dlsym(dlopen(path, RTLD_NOW), "bare_outer"))(leaf);
}

int main(int argc, char **argv)
{
    seconds = atof(argv[1]);
    const char *shape = argv[2], *argument = argv[argc - 1];
    if (strcmp(shape, "signal") == 0)
        interrupted();
    else if (strcmp(shape, "vdso") == 0)
        read_clock();
    else if (strcmp(shape, "longjmp") == 0)
        jump_often();
    else if (strcmp(shape, "recurse") == 0)
        recurse(atoi(argument));
    else if (strcmp(shape, "library") == 0)
        call_library(argument);
    else
        return 2;
    return 0;
}
