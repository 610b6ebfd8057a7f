/* released SECONDS: the thread "waiter" blocks in one way after another, each for that long. The
 * thread "releaser" ends each wait. Meanwhile "fellow" queues on the same things and gives up. */
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "workload.h"

static double seconds;
static sem_t semaphore;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static atomic_int word, stage;
static int event, quiet[2];

static struct timespec after(double delay)
{
    uint64_t ns = now_ns(CLOCK_REALTIME) + (uint64_t)(delay * 1e9);
    return (struct timespec){(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
}

static void await_stage(int wanted)
{
    while (stage < wanted)
        nap(0.001);
    nap(seconds / 2);
}

/* It writes each word as a waiter does, and is gone by the time of the release. */
static void *queue_up(void *unused)
{
    prctl(PR_SET_NAME, "fellow");
    await_stage(1);
    struct timespec until = after(0);
    sem_timedwait(&semaphore, &until);
    await_stage(3);
    atomic_fetch_or(&word, 0);
    await_stage(6);
    until = after(0);
    sem_timedwait(&semaphore, &until);
    return unused;
}

static void release_at(int wanted)
{
    await_stage(wanted);
    nap(seconds / 2);
}

static void *release(void *unused)
{
    prctl(PR_SET_NAME, "releaser");
    release_at(1);
    sem_post(&semaphore);
    release_at(2);
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&condition);
    release_at(3);
    word = 1;
    syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
    release_at(4);
    eventfd_write(event, 1);
    release_at(5);
    kill(getpid(), SIGUSR1);
    return unused;
}

FRAME static void on_semaphore(void)
{
    sem_wait(&semaphore);
}

FRAME static void on_condition(void)
{
    pthread_cond_wait(&condition, &lock);
}

FRAME static void on_word(void)
{
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
}

FRAME static void on_poll(void)
{
    poll((struct pollfd[]){{quiet[0], POLLIN, 0}, {event, POLLIN, 0}}, 2, -1);
}

FRAME static void on_signal(const sigset_t *signals)
{
    sigwaitinfo(signals, NULL);
}

FRAME static void in_vain(void)
{
    struct timespec until = after(seconds);
    sem_timedwait(&semaphore, &until);
}

int main(int argc, char **argv)
{
    seconds = atof(argv[argc - 1]);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    sem_init(&semaphore, 0, 0);
    event = eventfd(0, 0);
    if (pipe(quiet) < 0)
        return 1;
    pthread_mutex_lock(&lock);
    pthread_create(&(pthread_t){0}, NULL, queue_up, NULL);
    pthread_create(&(pthread_t){0}, NULL, release, NULL);
    prctl(PR_SET_NAME, "waiter");
    stage++, on_semaphore();
    stage++, on_condition();
    stage++, on_word();
    stage++, on_poll();
    stage++, on_signal(&signals);
    stage++, in_vain();
    return 0;
}
