/* bystander SECONDS: the main thread computes while another waits in epoll_wait, and a child sends
 * the process a signal that it ignores. Prints how the waits went. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>

#include "workload.h"

#define TIMEOUT_MS 100

static _Atomic int interrupted, early, timeouts;

FRAME void *waits(void *unused)
{
    struct epoll_event event;
    for (int epoll = epoll_create1(0);;) {
        uint64_t start = now_ns(CLOCK_MONOTONIC);
        if (epoll_wait(epoll, &event, 1, TIMEOUT_MS) < 0) {
            interrupted += errno == EINTR;
        } else {
            early += now_ns(CLOCK_MONOTONIC) - start < TIMEOUT_MS * 1000000;
            timeouts++;
        }
    }
    return unused;
}

FRAME void computes(double seconds)
{
    spin(seconds);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pid_t parent = getpid();
    signal(SIGUSR1, SIG_IGN);
    if (fork() == 0) {
        for (nap(0.05); getppid() == parent; nap(0.002))
            kill(parent, SIGUSR1);
        _exit(0);
    }
    pthread_create(&thread, NULL, waits, NULL);
    nap(0.05);
    computes(atof(argv[argc - 1]));
    TELL("{\"interrupted\": %d, \"early\": %d, \"timeouts\": %d}", interrupted, early, timeouts);
    return 0;
}
