/* notified: waits for a fast timer that notifies by SIGEV_THREAD. */
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

static sem_t ticks;

static void tick(union sigval unused)
{
    (void)unused;
    sem_post(&ticks);
}

int main(void)
{
    timer_t timer;
    sem_init(&ticks, 0, 0);
    timer_create(CLOCK_MONOTONIC,
                 &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = tick},
                 &timer);
    timer_settime(timer, 0, &(struct itimerspec){{0, 20000}, {0, 20000}}, NULL);
    for (int i = 0; i < 50; i++)
        sem_wait(&ticks);
    puts("done");
    return 0;
}
