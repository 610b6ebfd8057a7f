/* Calls functions with different kinds of frame in a random order, and stops itself in the last.
 * Their locals are left unwritten, so they are full of the frame records of earlier calls.
 * The argument names a kind of frame to mix in with the plain ones. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SHAPE __attribute__((noinline)) static void
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static void descend(int depth);

/* A macro, so that each kind of frame gets to be the first whose frame pointer is needed. */
#define STOP_OR_DESCEND(depth) ((depth) ? descend((depth)-1) : (void)kill(getpid(), SIGSTOP))

#define WITH_LOCALS(name, size) \
    SHAPE name(int depth)       \
    {                           \
        char locals[size];      \
        KEEP(locals);           \
        STOP_OR_DESCEND(depth); \
        KEEP(locals);           \
    }

WITH_LOCALS(small, 24)
WITH_LOCALS(medium, 96)
WITH_LOCALS(large, 1000)
WITH_LOCALS(several_pages, 9000)
WITH_LOCALS(many_pages, 21000)

SHAPE variable(int depth)
{
    char *locals = alloca(64 + (size_t)depth * 48);
    KEEP(locals);
    STOP_OR_DESCEND(depth);
    KEEP(locals);
}

SHAPE scrub(void)
{
    char locals[2048] = {0};
    KEEP(locals);
}

/* Nothing says how far alloca has grown a frame, so an old frame record inside it cannot be told
 * from the real one. This kind alone gets a clean stack. */
SHAPE calls_variable(int depth)
{
    scrub();
    variable(depth);
}

static volatile sig_atomic_t depth_in_handler;

static void handler(int number)
{
    (void)number;
    STOP_OR_DESCEND(depth_in_handler);
}

SHAPE through_signal(int depth)
{
    depth_in_handler = depth;
    raise(SIGUSR1);
}

static void (*const fixed[])(int) = {small, medium, large};
static void (*special)(int);

SHAPE descend(int depth)
{
    long choice = random() % 6;
    if (choice < 3)
        fixed[choice](depth);
    else if (choice == 3)
        medium(depth);
    else
        special(depth);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*shape)(int);
    } kinds[] = {{"fixed", small},
                 {"loop", many_pages},
                 {"pages", several_pages},
                 {"alloca", calls_variable},
                 {"signal", through_signal}};
    for (size_t i = 0; argc == 2 && i < sizeof kinds / sizeof *kinds; i++)
        if (strcmp(argv[1], kinds[i].name) == 0)
            special = kinds[i].shape;
    if (!special)
        return 2;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_NODEFER}, NULL);
    for (;;)
        descend((int)(random() % 9));
}
