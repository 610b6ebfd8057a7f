/* lock_step read|epoll reads|once|always NAP SECONDS: a server that idles in that call, and a
 * client that keeps it busy. With `reads`, one request computes for SECONDS, with four other reads
 * on the way. With `once`, one request takes naps for that long. With `always`, none is slow: each
 * takes one nap, and the next is already there. The `read` server first idles in accept. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "workload.h"

static int client_fd;
static struct sockaddr_un address = {AF_UNIX};
static double nap_seconds, seconds;

static bool receive(int fd, char *byte)
{
    return read(fd, byte, 1) == 1;
}

/* Returns the longest time to a reply. */
static uint64_t keep_asking(double for_seconds, double pause, char request)
{
    uint64_t until = now_ns(CLOCK_MONOTONIC) + (uint64_t)(for_seconds * 1e9), longest = 0, start;
    do {
        if (pause)
            nap(pause);
        start = now_ns(CLOCK_MONOTONIC);
        send(client_fd, &request, 1, 0);
        recv(client_fd, &(char){0}, 1, 0);
        longest = MAX(longest, now_ns(CLOCK_MONOTONIC) - start);
    } while (now_ns(CLOCK_MONOTONIC) < until);
    return longest;
}

static void dial(void)
{
    client_fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(client_fd, (void *)&address, sizeof address))
        exit(1);
}

static void *client(void *deed)
{
    char request = *(char *)deed;
    if (!client_fd)
        nap(0.05), dial();
    uint64_t calm = keep_asking(seconds, 0.015, 0);
    if (request == 'a') {
        send(client_fd, &request, 1, 0);
        uint64_t busy = keep_asking(2 * seconds, 0, request);
        TELL("{\"longest\": %" PRIu64 "}", MAX(calm, busy));
        exit(0);
    }
    keep_asking(2 * seconds, 0, 0);
    keep_asking(0, 0, request);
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
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    while (now_ns(CLOCK_MONOTONIC) < start + (uint64_t)(seconds * 1e9))
        nap(nap_seconds);
    TELL("{\"start\": %" PRIu64 "}", start);
}

int main(int argc, char **argv)
{
    bool has_loop = strcmp(argv[1], "epoll") == 0;
    nap_seconds = atof(argv[3]);
    seconds = atof(argv[argc - 1]);
    snprintf(address.sun_path, sizeof address.sun_path, "socket-%d", getpid());
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1))
        return 1;
    if (has_loop)
        dial();
    pthread_create(&(pthread_t){0}, NULL, client, argv[2]);
    int fd = accept(listener, NULL, NULL), loop = epoll_create1(0);
    epoll_ctl(loop, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
    for (char request;; send(fd, &request, 1, 0)) {
        if (has_loop)
            epoll_wait(loop, &(struct epoll_event){0}, 1, -1);
        receive(fd, &request);
        if (request == 'a')
            nap(nap_seconds);
        else if (request == 'r')
            with_reads();
        else if (request == 'o')
            in_naps();
    }
}
