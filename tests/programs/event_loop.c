/* event_loop [calm] SECONDS: an epoll server that starts up for that long, idles, is saturated
 * unless it is calm, and then stalls in four ways, each that long. A background thread with a loop
 * of its own works meanwhile. It prints the times of each stall, and then its longest other turn of
 * the loop. */
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "workload.h"

enum deed { NOTHING, SPIN, SLEEP, RECEIVE, MANY_NAPS };

static double stall_s;
static uint64_t longest_turn_ns;
static int sockets[2];

static int loop_on(int fd)
{
    int loop = epoll_create1(0);
    epoll_ctl(loop, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
    return loop;
}

static void *background(void *unused)
{
    int loop = loop_on(eventfd(0, 0));
    for (;;) {
        epoll_wait(loop, &(struct epoll_event){0}, 1, 40);
        nap(stall_s);
    }
    return unused;
}

FRAME static void handle(enum deed deed)
{
    uint64_t until = now_ns(CLOCK_MONOTONIC) + (uint64_t)(stall_s * 1e9);
    while (deed != NOTHING && now_ns(CLOCK_MONOTONIC) < until) {
        if (deed == RECEIVE)
            recv(sockets[1], &(char){0}, 1, 0);
        else if (deed != SPIN)
            nap(deed == SLEEP ? stall_s : 0.0002);
    }
}

FRAME static void turn(int loop, int timeout_ms, enum deed deed)
{
    static uint64_t last_end;
    uint64_t before = now_ns(CLOCK_MONOTONIC);
    epoll_wait(loop, &(struct epoll_event){0}, 1, timeout_ms);
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    handle(deed);
    uint64_t end = now_ns(CLOCK_MONOTONIC);
    uint64_t turn_ns = (timeout_ms ? before : start) - (last_end ?: before);
    longest_turn_ns = turn_ns > longest_turn_ns ? turn_ns : longest_turn_ns;
    last_end = deed ? end : start;
    if (deed)
        TELL("{\"start\": %" PRIu64 ", \"end\": %" PRIu64 "}", start, end);
}

INLINE void saturate(int loop)
{
    uint64_t until = now_ns(CLOCK_MONOTONIC) + (uint64_t)(stall_s * 1e9);
    while (now_ns(CLOCK_MONOTONIC) < until)
        turn(loop, 0, NOTHING);
}

int main(int argc, char **argv)
{
    stall_s = atof(argv[argc - 1]);
    nap(stall_s);
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    struct timeval timeout = {.tv_usec = 25000};
    setsockopt(sockets[1], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    int loop = loop_on(sockets[0]);
    turn(loop, (int)(stall_s * 1e3), NOTHING);
    pthread_create(&(pthread_t){0}, NULL, background, NULL);
    for (int i = 0; argc == 2 && i < 2; i++)
        saturate(loop), turn(loop, 30, NOTHING);
    for (enum deed deed = SPIN; deed <= MANY_NAPS; deed++)
        turn(loop, 30, deed);
    turn(loop, 30, NOTHING);
    TELL("{\"longest_turn\": %" PRIu64 "}", longest_turn_ns);
}
