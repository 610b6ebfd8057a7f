/* Computes while a child floods it with signals that it ignores, and prints how many of another
 * thread's waits were interrupted. The kernel drops such signals, so with no recorder none is. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>

#include "workload.h"

static _Atomic unsigned interrupted;

static void *wait_for_ever(void *unused)
{
    for (;;) {
        struct timespec long_time = {60, 0};
        sigset_t none;
        sigemptyset(&none);
        interrupted += sigtimedwait(&none, NULL, &long_time) < 0 && errno == EINTR;
    }
    return unused;
}

int main(void)
{
    pid_t parent = getpid();
    pthread_create(&(pthread_t){0}, NULL, wait_for_ever, NULL);
    pid_t child = fork();
    while (!child)
        if (kill(parent, SIGCHLD) < 0 || kill(parent, SIGWINCH) < 0)
            _exit(0);
    spin(0.3);
    TELL("{\"interrupted\": %u}", interrupted);
    kill(child, SIGKILL);
}
