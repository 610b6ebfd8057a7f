/* in_plt SECONDS: spins in labs's PLT entry, by making that jump to itself. Some processors take no
 * interrupt in an entry that is only passed through.
 *
 * Needs -fno-builtin -fno-pie -no-pie -Wl,-z,lazy. A function's address is then its PLT entry's. */
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <sys/time.h>

#include "workload.h"

static void *volatile *slot;
static void *real_labs;

static void let_go(int number)
{
    (void)number;
    *slot = real_labs;
}

FRAME long call_through_plt(long number)
{
    return labs(number);
}

int main(int argc, char **argv)
{
    long us = (long)(atof(argv[argc - 1]) * 1e6);
    call_through_plt(0);
    real_labs = dlsym(RTLD_NEXT, "labs");
    const ElfW(Dyn) *entry = _DYNAMIC;
    while (entry->d_tag != DT_PLTGOT)
        entry++;
    slot = (void **)entry->d_un.d_ptr;
    while (*slot != real_labs)
        slot++;
    *slot = (void *)labs;
    signal(SIGVTALRM, let_go);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {us / 1000000, us % 1000000}}, NULL);
    return (int)call_through_plt(0);
}
