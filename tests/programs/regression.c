/* regression REQUESTS SECONDS: handles requests that each parse for that long. Built with
 * -DREGRESSED, each also validates for twice as long, and backs off. Another thread idles, and
 * in that build a third one does too. */
#include <pthread.h>

#include "workload.h"

static uint64_t validate_ns;

FRAME static void parse(double seconds)
{
    spin(seconds);
}

#ifdef REGRESSED
FRAME static void validate(double seconds)
{
    uint64_t began_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
    spin(seconds);
    validate_ns += now_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}

FRAME static void back_off(void)
{
    nap(0.02);
}

FRAME static void *await_job(void *unused)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t queued = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    pthread_cond_wait(&queued, &lock);
    return unused;
}
#endif

FRAME static void handle(double seconds)
{
    parse(seconds);
#ifdef REGRESSED
    validate(2 * seconds);
    back_off();
#endif
}

FRAME static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_create(&(pthread_t){0}, NULL, idle, NULL);
#ifdef REGRESSED
    pthread_create(&(pthread_t){0}, NULL, await_job, NULL);
#endif
    for (int i = 0; argc == 3 && i < atoi(argv[1]); i++)
        handle(atof(argv[2]));
    TELL("{\"validate_ns\": %" PRIu64 "}", validate_ns);
}
