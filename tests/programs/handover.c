/* handover SECONDS [COMMAND...]: the main thread ends. Another then spins, or runs the command. */
#include <pthread.h>

#include "workload.h"

static pthread_t first;

FRAME void *carry_on(void *arguments)
{
    char **argv = arguments;
    pthread_join(first, NULL);
    if (argv[2])
        execv(argv[2], argv + 2);
    spin(atof(argv[1]));
    exit(0);
}

int main(int argc, char **argv)
{
    pthread_t second;
    first = pthread_self();
    if (argc < 2 || pthread_create(&second, NULL, carry_on, argv) != 0)
        return 1;
    pthread_exit(NULL);
}
