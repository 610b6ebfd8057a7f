/* Spins in a thread whose clock is not the only one that it has had. On its cue:
 *
 *   exec    a thread that comes after many others forks, and the child rests and runs this anew
 *   births  a new thread spins, while its parent starts a short one now and then */
#include <pthread.h>
#include <sys/wait.h>

#include "workload.h"

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void *end_at_once(void *unused)
{
    return unused;
}

FRAME static void *spin_and_exit(void *unused)
{
    spin(0.4);
    exit(0);
    return unused;
}

static void *fork_and_exec(void *unused)
{
    await_go();
    if (fork() == 0) {
        nap(0.05);
        spin(0.002);
        execl("/proc/self/exe", "late_clocks", "spin", NULL);
    }
    wait(NULL);
    exit(0);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc < 2 || strcmp(argv[1], "spin") == 0)
        spin_and_exit(NULL);
    if (strcmp(argv[1], "exec") == 0) {
        for (int i = 0; i < 34; i++)
            pthread_create(&thread, NULL, idle, NULL);
        pthread_create(&thread, NULL, fork_and_exec, NULL);
        pause();
    }
    await_go();
    pthread_create(&thread, NULL, spin_and_exit, NULL);
    for (;; nap(0.008))
        pthread_create(&thread, NULL, end_at_once, NULL);
}
