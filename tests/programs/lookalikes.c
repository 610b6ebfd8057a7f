/* Blocks many times at one instruction and with one stack pointer, by ways that differ only in a
 * caller, in the depth of a recursion, or inside the kernel. It tells the time and way of each.
 * With a large ALIGNMENT, the recursive function has to realign the stack. */
#include <alloca.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "workload.h"

#define ROUNDS 160
#define ROOM 4096
#define WAIT_NS 1000000

#ifndef ALIGNMENT
#define ALIGNMENT 8
#endif

static char *bottom;
static int fd;

FRAME static void block(void)
{
    (void)!read(fd, &(uint64_t){0}, sizeof(uint64_t));
}

FRAME static void nest(int depth)
{
    _Alignas(ALIGNMENT) char aligned[ALIGNMENT];
    char *room = alloca(depth > 1 ? 16 : (size_t)((char *)__builtin_frame_address(0) - bottom));
    __asm__ volatile("" ::"r"(room), "r"(aligned) : "memory");
    depth > 1 ? nest(depth - 1) : block();
}

FRAME static void left(int depth)
{
    nest(depth);
}

FRAME static void right(int depth)
{
    nest(depth);
}

/* Pointers that earlier calls have left behind would tell the ways apart by chance. */
FRAME static void wipe(void)
{
    char stale[2 * ROOM];
    explicit_bzero(stale, sizeof stale);
}

int main(void)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, 0), sockets[2];
    struct timeval timeout = {0, WAIT_NS / 1000};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) ||
        setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout))
        return 1;
    bottom = (char *)__builtin_frame_address(0) - ROOM;
    for (int i = 0; i < ROUNDS; i++) {
        /* The first way is the usual one, so that it is well known when the others come. */
        int way = i >= ROUNDS / 2 && i % 4 == 0 ? i / 4 % 3 + 1 : 0, depth = way == 2 ? 2 : 1;
        fd = way == 3 ? sockets[0] : timer;
        uint64_t start_ns = now_ns(CLOCK_MONOTONIC);
        timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = WAIT_NS}, NULL);
        wipe();
        (way == 1 ? right : left)(depth);
        TELL("{\"start\": %" PRIu64 ", \"end\": %" PRIu64 ", \"way\": %d}", start_ns,
             now_ns(CLOCK_MONOTONIC), way);
    }
    return 0;
}
