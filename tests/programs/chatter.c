/* chatter SECONDS: sleeps briefly 2,000 times, then once for that long, and prints how often the
 * kernel switched it out. */
#include <sys/resource.h>

#include "workload.h"

FRAME void long_wait(double seconds)
{
    nap(seconds);
}

int main(int argc, char **argv)
{
    for (int i = 0; i < 2000; i++)
        nap(0.00001);
    long_wait(atof(argv[argc - 1]));
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    TELL("{\"switches\": %ld}", usage.ru_nvcsw + usage.ru_nivcsw);
    return 0;
}
