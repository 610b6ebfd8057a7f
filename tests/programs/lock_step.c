/* lock_step reads|naps SECONDS: a server, and a client that keeps it busy. One request takes that
 * long. With `reads` the server idles in read(), and the request computes, with four other reads on
 * the way. With `naps` it idles in epoll, and the request takes naps of 4 ms, and then computes for
 * a third of the time. */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "workload.h"

static int sockets[2];
static double seconds;

static bool receive(int fd, char *byte)
{
    return read(fd, byte, 1) == 1;
}

static void keep_asking(double for_seconds, double pause, char request)
{
    uint64_t until = now_ns(CLOCK_MONOTONIC) + (uint64_t)(for_seconds * 1e9);
    do {
        if (pause)
            nap(pause);
        send(sockets[1], &request, 1, 0);
        recv(sockets[1], &(char){0}, 1, 0);
    } while (now_ns(CLOCK_MONOTONIC) < until);
}

static void *client(void *deed)
{
    keep_asking(seconds, 0.015, 0);
    keep_asking(2 * seconds, 0, 0);
    keep_asking(0, 0, *(char *)deed);
    keep_asking(0.05, 0, 0);
    exit(0);
}

FRAME void with_reads(void)
{
    int zeros = open("/dev/zero", O_RDONLY);
    for (int i = 0; i < 5 && (!i || receive(zeros, &(char){0})); i++)
        spin(seconds / 5);
}

FRAME void in_naps(void)
{
    for (int i = 0; i < seconds * 2 / 3 / 0.004; i++)
        nap(0.004);
}

int main(int argc, char **argv)
{
    seconds = atof(argv[argc - 1]);
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    pthread_create(&(pthread_t){0}, NULL, client, argv[1]);
    int loop = epoll_create1(0);
    epoll_ctl(loop, EPOLL_CTL_ADD, sockets[0], &(struct epoll_event){.events = EPOLLIN});
    for (char request;; send(sockets[0], &request, 1, 0)) {
        if (strcmp(argv[1], "naps") == 0)
            epoll_wait(loop, &(struct epoll_event){0}, 1, -1);
        receive(sockets[0], &request);
        if (request == 'r')
            with_reads();
        if (request == 'n')
            in_naps(), spin(seconds / 3);
    }
}
