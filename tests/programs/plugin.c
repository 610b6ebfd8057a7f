/* A library for plugin_host. -DWORK=... names the function that spins. */
#include "workload.h"

FRAME void WORK(double seconds)
{
    spin(seconds);
}

void run_plugin(double seconds)
{
    WORK(seconds);
}
