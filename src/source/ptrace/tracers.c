#include "source/ptrace/tracers.h"

#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/units.h"
#include "event/clock.h"

#define MAX_TRACERS 64
#define TRACER_STACK_SIZE (256 * KIB)

/* Long enough for a thread that only lacks a CPU. One that is in an uninterruptible sleep may never
 * stop. */
#define PATIENCE_NS SECOND

/* Seizing takes microseconds, or as long as an exec. */
#define LONGEST_SEIZE_NS (100 * MILLISECOND)

/* Nothing else in the recorder uses it, and by default it is ignored. */
#define ABANDON_SIGNAL SIGURG

enum phase { IDLE, STOPPING, FINISHED };

struct tracer {
    pthread_t thread;
    bool has_thread, must_exit;
    sem_t work;
    sigjmp_buf way_out;
    uint64_t started_ns;
    _Atomic enum phase phase; /* While STOPPING, the stop and must_exit are the thread's. */
    struct ptrace_stop stop;
};

static _Thread_local struct tracer *own_tracer;

static void jump_out(int signal)
{
    (void)signal;
    if (own_tracer && own_tracer->stop.wait != STOP_NOT_WAITING)
        siglongjmp(own_tracer->way_out, 1);
}

/* Returns whether it is because the thread must exit, and not because there is no more work. */
static bool make_stops(struct tracer *tracer)
{
    for (;;) {
        if (sem_wait(&tracer->work) < 0)
            continue;
        if (tracer->phase != STOPPING)
            return false;
        if (!stop_and_copy(&tracer->stop))
            return true;
        tracer->phase = FINISHED;
    }
}

static void *serve(void *context)
{
    own_tracer = context;
    pthread_setname_np(pthread_self(), "tracer");
    if (!sigsetjmp(own_tracer->way_out, false)) {
        if (!make_stops(own_tracer))
            return NULL;
    }
    own_tracer->stop.wait = STOP_NOT_WAITING;
    own_tracer->must_exit = true;
    own_tracer->phase = FINISHED;
    return NULL;
}

static bool start_thread(struct tracer *tracer)
{
    sigset_t all, before;
    pthread_attr_t attributes;
    sigfillset(&all);
    sigdelset(&all, ABANDON_SIGNAL);
    sigaction(ABANDON_SIGNAL, &(struct sigaction){.sa_handler = jump_out, .sa_flags = SA_RESTART},
              NULL);
    sem_init(&tracer->work, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, TRACER_STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    tracer->has_thread = pthread_create(&tracer->thread, &attributes, serve, tracer) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return tracer->has_thread;
}

static void join_thread(struct tracer *tracer)
{
    pthread_join(tracer->thread, NULL);
    sem_destroy(&tracer->work);
    tracer->has_thread = tracer->must_exit = false;
}

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
}

/* Only its tracer's exit frees a thread that has not stopped. */
static void abandon(struct tracer *tracer)
{
    while (tracer->phase == STOPPING) {
        pthread_kill(tracer->thread, ABANDON_SIGNAL);
        pause_briefly();
    }
}

static struct tracer *idle_tracer(struct tracers *tracers)
{
    vec_each (tracer, &tracers->all)
        if ((*tracer)->phase == IDLE)
            return *tracer;
    if (tracers->all.count == MAX_TRACERS)
        return NULL;
    vec_push(&tracers->all, must_calloc(1, sizeof(struct tracer)));
    return *vec_last(&tracers->all);
}

bool tracers_start(struct tracers *tracers, const struct ptrace_stop *request)
{
    struct tracer *tracer = idle_tracer(tracers);
    if (!tracer || (!tracer->has_thread && !start_thread(tracer)))
        return false;
    struct buffer stack = tracer->stop.stack;
    tracer->stop = *request;
    tracer->stop.stack = stack;
    tracer->started_ns = clock_now_ns(CLOCK_MONOTONIC);
    tracer->phase = STOPPING;
    sem_post(&tracer->work);
    return true;
}

void tracers_collect(struct tracers *tracers,
                     void (*visit)(void *context, const struct ptrace_stop *stop), void *context)
{
    vec_each (item, &tracers->all) {
        struct tracer *tracer = *item;
        if (tracer->phase == STOPPING && tracer->stop.wait == STOP_SEIZING &&
            clock_now_ns(CLOCK_MONOTONIC) - tracer->started_ns > LONGEST_SEIZE_NS)
            abandon(tracer);
        if (tracer->phase != FINISHED)
            continue;
        if (tracer->must_exit)
            join_thread(tracer);
        tracer->phase = IDLE;
        visit(context, &tracer->stop);
    }
}

void tracers_settle(struct tracers *tracers)
{
    uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    vec_each (item, &tracers->all) {
        struct tracer *tracer = *item;
        while (tracer->phase == STOPPING && clock_now_ns(CLOCK_MONOTONIC) < deadline_ns)
            pause_briefly();
        abandon(tracer);
        if (tracer->must_exit)
            join_thread(tracer);
    }
}

void tracers_free(struct tracers *tracers)
{
    tracers_settle(tracers);
    vec_each (item, &tracers->all) {
        struct tracer *tracer = *item;
        if (tracer->has_thread) {
            sem_post(&tracer->work);
            join_thread(tracer);
        }
        vec_free(&tracer->stop.stack);
        free(tracer);
    }
    vec_free(&tracers->all);
}
