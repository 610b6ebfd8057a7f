/* Waits that are ended in known ways. Every thread is on one CPU, where "bystander" computes all
 * along, so that interrupts land on it. An argument chooses something else:
 *   chatter  two threads switch 20,000 times
 *   phases   spins for 0.2 s while they do, and for 0.2 s after 0.6 s of calm
 *   turns    four threads spin for 0.05 s each
 *   exec     a second thread executes this program, which then sleeps several times */
#include <arpa/inet.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

#include "workload.h"

#define ROUNDS 5

static atomic_bool is_over;
static int sockets[2], there[2], back[2];

static pthread_t start(void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    return thread;
}

static void introduce(const char *name)
{
    prctl(PR_SET_NAME, name);
    TELL("{\"%s\": %d}", name, gettid());
}

static void *bystander(void *unused)
{
    introduce("bystander");
    setpriority(PRIO_PROCESS, (id_t)gettid(), 19);
    while (!is_over)
        continue;
    return unused;
}

INLINE bool take(int fd)
{
    uint64_t word;
    return read(fd, &word, sizeof word) > 0;
}

INLINE void give(int fd)
{
    (void)!write(fd, "", 1);
}

FRAME static void wait_for_sleep(void)
{
    nap(0.002);
}

FRAME static void wait_for_timerfd(void)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(fd, 0, &(struct itimerspec){.it_value.tv_nsec = 2000000}, NULL);
    take(fd);
    close(fd);
}

FRAME static void send_packet(void)
{
    give(sockets[1]);
}

static void *sender(void *unused)
{
    introduce("sender");
    nap(0.03);
    send_packet();
    return unused;
}

static void ignore(int signal)
{
    (void)signal;
}

static void *signaller(void *unused)
{
    nap(0.005);
    tgkill(getpid(), getpid(), SIGUSR1);
    return unused;
}

FRAME static void wait_for_signal(void)
{
    nap(0.5);
}

FRAME static void wait_for_packet(void)
{
    take(sockets[0]);
}

static void connect_loopback(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    sockets[1] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) ||
        connect(sockets[1], (void *)&address, sizeof address))
        exit(1);
    sockets[0] = accept(listener, NULL, NULL);
}

static void *nothing(void *unused)
{
    return unused;
}

static void *echo(void *unused)
{
    while (take(there[0]))
        give(back[1]);
    return unused;
}

FRAME static void chatter(int count)
{
    for (int i = 0; i < count; i++) {
        give(there[1]);
        take(back[0]);
    }
}

FRAME static void pause_in_chatter(void)
{
    nap(0.001);
}

FRAME static void wait_for_stranger(void)
{
    await_go();
}

static void start_echo(void)
{
    if (pipe(there) || pipe(back))
        exit(1);
    start(echo);
}

static void *execute(void *unused)
{
    execl("/proc/thread-self/exe", "woken", "sleep", NULL);
    return unused;
}

FRAME static void spin_when_busy(void)
{
    spin(0.01);
}

FRAME static void spin_when_calm(void)
{
    spin(0.2);
}

FRAME static void *spin_in_turn(void *unused)
{
    spin(0.05);
    return unused;
}

FRAME static void do_something_else(const char *mode)
{
    if (strcmp(mode, "chatter") == 0) {
        start_echo();
        await_go();
        chatter(10000);
        TELL("done");
        await_go();
    } else if (strcmp(mode, "phases") == 0) {
        start_echo();
        for (int i = 0; i < 20; i++) {
            chatter(150 * (int)sysconf(_SC_NPROCESSORS_ONLN));
            spin_when_busy();
        }
        nap(0.6);
        spin_when_calm();
    } else if (strcmp(mode, "turns") == 0) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++)
            threads[i] = start(spin_in_turn);
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
    } else if (strcmp(mode, "exec") == 0) {
        pthread_join(start(execute), NULL);
    } else {
        for (int i = 0; i < ROUNDS; i++)
            wait_for_sleep();
    }
}

int main(int argc, char **argv)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    if (argc > 1) {
        do_something_else(argv[1]);
        return 0;
    }
    introduce("woken");
    wait_for_stranger();
    for (int i = 0; i < 1200; i++)
        pthread_join(start(nothing), NULL);

    connect_loopback();
    pthread_t innocent = start(bystander), packet = start(sender);
    wait_for_packet();
    pthread_join(packet, NULL);
    /* A thread that is held up just after it sets a timer hardly waits for it. Such a short wait
     * has a waker only once the thread has been calm for a while. */
    nap(0.1);
    for (int i = 0; i < ROUNDS; i++) {
        wait_for_sleep();
        wait_for_timerfd();
    }
    signal(SIGUSR1, ignore);
    pthread_detach(start(signaller));
    wait_for_signal();
    is_over = true;
    pthread_join(innocent, NULL);

    start_echo();
    for (int i = 0; i < 4 * ROUNDS; i++) {
        chatter(300);
        pause_in_chatter();
    }
    return 0;
}
