/* brief threads|processes COUNT SECONDS: that many of them, one after another, each of which spins
 * for that long. Prints the CPU time that their own clocks add up to. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

static double seconds;

FRAME void *flicker(void *total_ns)
{
    spin(seconds);
    *(uint64_t *)total_ns += now_ns(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

int main(int argc, char **argv)
{
    seconds = atof(argv[argc - 1]);
    uint64_t *total_ns =
        mmap(NULL, sizeof *total_ns, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int count = atoi(argv[2]); count--;) {
        pthread_t thread;
        if (strcmp(argv[1], "threads") == 0) {
            pthread_create(&thread, NULL, flicker, total_ns);
            pthread_join(thread, NULL);
        } else if (fork()) {
            wait(NULL);
        } else {
            flicker(total_ns);
            _exit(0);
        }
    }
    TELL("{\"children\": %" PRIu64 ", \"parent\": %" PRIu64 "}", *total_ns,
         now_ns(CLOCK_THREAD_CPUTIME_ID));
    return 0;
}
