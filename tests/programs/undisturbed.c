/* undisturbed SECONDS: goes in and out of the calls that a stop can break, while a child sends it a
 * signal that it ignores and one that it counts. Prints what went wrong. With 0, runs until stdin
 * has a second byte. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "workload.h"

#define TIMEOUT_NS 20000

static volatile sig_atomic_t received;
static int interrupted, early, epoll, pair[2];

static void count(int number)
{
    received += number == SIGRTMIN;
}

static void check(long result)
{
    interrupted += result < 0 && errno == EINTR;
}

FRAME void waits_briefly(int round)
{
    struct timespec brief = {.tv_nsec = TIMEOUT_NS};
    struct epoll_event event;
    sigset_t none;
    char byte;
    sigemptyset(&none);
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    if (round % 64 == 0)
        check(read(pair[0], &byte, 1));
    else if (round % 16 == 0)
        check(epoll_wait(epoll, &event, 1, 1));
    else if (round % 4 == 0)
        check(nanosleep(&brief, NULL));
    else if (round % 4 == 1)
        check(ppoll(NULL, 0, &brief, NULL));
    else
        check(sigtimedwait(&none, NULL, &brief));
    early += now_ns(CLOCK_MONOTONIC) - start < TIMEOUT_NS && round % 64;
}

/* The handler runs only in here, so it is never the cause of an EINTR. */
FRAME void works(const sigset_t *counted)
{
    sigprocmask(SIG_UNBLOCK, counted, NULL);
    for (int i = 0; i < 30000; i++)
        __asm__ volatile("");
    sigprocmask(SIG_BLOCK, counted, NULL);
}

static _Noreturn void send_signals(pid_t parent)
{
    int sent = 0;
    for (char byte; recv(pair[1], &byte, 1, MSG_DONTWAIT) < 0; nap(0.0005)) {
        kill(parent, SIGUSR1);
        sent += sigqueue(parent, SIGRTMIN, (union sigval){0}) == 0;
    }
    TELL("{\"sent\": %d}", sent);
    _exit(0);
}

int main(int argc, char **argv)
{
    double seconds = atof(argv[argc - 1]);
    sigset_t counted;
    sigemptyset(&counted);
    sigaddset(&counted, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &counted, NULL);
    signal(SIGRTMIN, count);
    signal(SIGUSR1, SIG_IGN);
    prctl(PR_SET_TIMERSLACK, 1);
    epoll = epoll_create1(0);
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 1},
               sizeof(struct timeval));
    await_go();
    pid_t parent = getpid();
    if (fork() == 0)
        send_signals(parent);
    uint64_t until = now_ns(CLOCK_MONOTONIC) + (uint64_t)(seconds * 1e9);
    struct pollfd cue = {.fd = STDIN_FILENO, .events = POLLIN};
    for (int round = 1; seconds ? now_ns(CLOCK_MONOTONIC) < until : poll(&cue, 1, 0) < 1; round++) {
        works(&counted);
        waits_briefly(round);
    }
    (void)!write(pair[0], "", 1);
    wait(NULL);
    works(&counted);
    TELL("{\"interrupted\": %d, \"early\": %d, \"received\": %d}", interrupted, early, received);
    return 0;
}
