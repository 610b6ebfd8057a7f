/* reexec COUNT: computes a little beside threads that wait in epoll_wait, then executes itself
 * again, from the main thread and from another by turns. Exits with 7 in the end. */
#include <pthread.h>
#include <sys/epoll.h>

#include "workload.h"

static int count;

static void *waits(void *unused)
{
    epoll_wait(epoll_create1(EPOLL_CLOEXEC), &(struct epoll_event){0}, 1, -1);
    return unused;
}

static void *again(void *program)
{
    char left[16];
    snprintf(left, sizeof left, "%d", count - 1);
    spin(0.003);
    execl(program, program, left, NULL);
    exit(1);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    count = atoi(argv[argc - 1]);
    if (!count)
        return 7;
    for (int i = 0; i < 8; i++)
        pthread_create(&thread, NULL, waits, NULL);
    if (count % 2)
        again(argv[0]);
    pthread_create(&thread, NULL, again, argv[0]);
    for (;;)
        spin(1);
}
