/* rare SECONDS: on one CPU, a thread spins for 0.3 s, and then another for SECONDS. */
#include <pthread.h>
#include <sched.h>

#include "workload.h"

static double seconds;
static int gate[2];

FRAME void *rare_work(void *unused)
{
    char go;
    (void)!read(gate[0], &go, 1);
    spin(seconds);
    return unused;
}

int main(int argc, char **argv)
{
    seconds = atof(argv[argc - 1]);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) < 0 || pipe(gate) < 0)
        return 1;
    pthread_t rare;
    pthread_create(&rare, NULL, rare_work, NULL);
    await_go();
    spin(0.3);
    (void)!write(gate[1], "", 1);
    pthread_join(rare, NULL);
    return 0;
}
