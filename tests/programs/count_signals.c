/* Counts INT, TERM and HUP. Once one has come it lingers for more, prints the counts and exits 7.
 */
#include <signal.h>

#include "workload.h"

static volatile sig_atomic_t counts[NSIG], total;

static void count(int number)
{
    counts[number]++;
    total++;
}

int main(void)
{
    signal(SIGINT, count);
    signal(SIGTERM, count);
    signal(SIGHUP, count);
    alarm(120); /* One test moves it out of the process group that is cleaned up. */
    TELL("ready");
    while (!total)
        nap(0.01);
    for (int i = 0; i < 30; i++)
        nap(0.01);
    TELL("{\"SIGINT\": %d, \"SIGTERM\": %d, \"SIGHUP\": %d}", counts[SIGINT], counts[SIGTERM],
         counts[SIGHUP]);
    return 7;
}
