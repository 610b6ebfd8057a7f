/* lock_step read|epoll|accept reads|once|always NAP SECONDS: a server that idles in that call, and
 * a client that keeps it busy. With `reads`, one request computes for SECONDS, with four other
 * reads on the way. With `once`, one request takes naps for that long. With `always`, none is slow,
 * and each takes one nap. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "workload.h"

static const struct sockaddr_un address = {AF_UNIX, "socket"};
static bool is_kept_alive;
static double nap_seconds, seconds;
static uint64_t longest_ns;

static bool receive(int fd, char *byte)
{
    return read(fd, byte, 1) == 1;
}

static void ask(char request)
{
    static int fd = -1;
    if (fd < 0 && connect(fd = socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address))
        exit(1);
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    send(fd, &request, 1, 0);
    recv(fd, &request, 1, 0);
    longest_ns = MAX(longest_ns, now_ns(CLOCK_MONOTONIC) - start);
    if (!is_kept_alive)
        close(fd), fd = -1;
}

static void keep_asking(double for_seconds, double pause, char request)
{
    for (uint64_t until = now_ns(CLOCK_MONOTONIC) + (uint64_t)(for_seconds * 1e9);
         now_ns(CLOCK_MONOTONIC) < until; ask(request))
        if (pause)
            nap(pause);
}

static void *client(void *deed)
{
    char request = *(char *)deed;
    keep_asking(seconds, 0.015, 0);
    keep_asking(2 * seconds, 0, request == 'a' ? request : 0);
    ask(request);
    keep_asking(0.05, 0, 0);
    if (request == 'a')
        TELL("{\"longest\": %" PRIu64 "}", longest_ns);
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
    for (uint64_t until = now_ns(CLOCK_MONOTONIC) + (uint64_t)(seconds * 1e9);
         now_ns(CLOCK_MONOTONIC) < until;)
        nap(nap_seconds);
}

static void handle(char request)
{
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    if (request == 'a')
        nap(nap_seconds);
    else if (request == 'r')
        with_reads();
    else if (request == 'o')
        in_naps();
    if (request == 'r' || request == 'o')
        TELL("{\"start\": %" PRIu64 "}", start);
}

int main(int argc, char **argv)
{
    is_kept_alive = strcmp(argv[1], "accept") != 0;
    nap_seconds = atof(argv[3]);
    seconds = atof(argv[argc - 1]);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    unlink(address.sun_path);
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1))
        return 1;
    if (is_kept_alive) /* So that the accept does not block. */
        fcntl(listener, F_SETFL, O_NONBLOCK);
    pthread_create(&(pthread_t){0}, NULL, client, argv[2]);
    for (int fd, loop = epoll_create1(0);; close(fd)) {
        while ((fd = accept(listener, NULL, NULL)) < 0)
            nap(0.001);
        epoll_ctl(loop, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
        do {
            char request;
            if (strcmp(argv[1], "epoll") == 0)
                epoll_wait(loop, &(struct epoll_event){0}, 1, -1);
            receive(fd, &request);
            handle(request);
            send(fd, &request, 1, 0);
        } while (is_kept_alive);
    }
}
