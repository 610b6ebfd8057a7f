#include "source/ptrace/holders.h"

#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/units.h"
#include "event/clock.h"

#define MAX_HOLDERS 64
#define HOLDER_STACK_SIZE (256 * KIB)

/* Long enough for a thread that only lacks a CPU. One that is in an uninterruptible sleep may never
 * stop. */
#define PATIENCE_NS SECOND

/* Seizing takes microseconds, or as long as an exec. */
#define LONGEST_SEIZE_NS (100 * MILLISECOND)

/* Nothing else in the recorder uses it, and by default it is ignored. */
#define ABANDON_SIGNAL SIGURG

enum phase { IDLE, HOLDING, FINISHED };

struct holder {
    pthread_t thread;
    bool has_thread, must_exit;
    sem_t work;
    sigjmp_buf way_out;
    uint64_t started_ns;
    _Atomic enum phase phase; /* While HOLDING, the hold and must_exit are the thread's. */
    struct hold hold;
};

static _Thread_local struct holder *own_holder;

static void jump_out(int signal)
{
    (void)signal;
    if (own_holder && own_holder->hold.wait != HOLD_NOT_WAITING)
        siglongjmp(own_holder->way_out, 1);
}

/* Returns whether it is because the thread must exit, and not because there is no more work. */
static bool make_holds(struct holder *holder)
{
    for (;;) {
        if (sem_wait(&holder->work) < 0)
            continue;
        if (holder->phase != HOLDING)
            return false;
        if (!hold_and_copy(&holder->hold))
            return true;
        holder->phase = FINISHED;
    }
}

static void *serve(void *context)
{
    own_holder = context;
    pthread_setname_np(pthread_self(), "holder");
    if (!sigsetjmp(own_holder->way_out, false)) {
        if (!make_holds(own_holder))
            return NULL;
    }
    own_holder->hold.wait = HOLD_NOT_WAITING;
    own_holder->must_exit = true;
    own_holder->phase = FINISHED;
    return NULL;
}

static bool start_thread(struct holder *holder)
{
    sigset_t all, before;
    pthread_attr_t attributes;
    sigfillset(&all);
    sigdelset(&all, ABANDON_SIGNAL);
    sigaction(ABANDON_SIGNAL, &(struct sigaction){.sa_handler = jump_out, .sa_flags = SA_RESTART},
              NULL);
    sem_init(&holder->work, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, HOLDER_STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    holder->has_thread = pthread_create(&holder->thread, &attributes, serve, holder) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return holder->has_thread;
}

static void join_thread(struct holder *holder)
{
    pthread_join(holder->thread, NULL);
    sem_destroy(&holder->work);
    holder->has_thread = holder->must_exit = false;
}

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
}

/* Only its tracer's exit frees a thread that has not stopped. */
static void abandon(struct holder *holder)
{
    while (holder->phase == HOLDING) {
        pthread_kill(holder->thread, ABANDON_SIGNAL);
        pause_briefly();
    }
}

static struct holder *idle_holder(struct holders *holders)
{
    vec_each (holder, &holders->all)
        if ((*holder)->phase == IDLE)
            return *holder;
    if (holders->all.count == MAX_HOLDERS)
        return NULL;
    vec_push(&holders->all, must_calloc(1, sizeof(struct holder)));
    return *vec_last(&holders->all);
}

bool holders_start(struct holders *holders, const struct hold *request)
{
    struct holder *holder = idle_holder(holders);
    if (!holder || (!holder->has_thread && !start_thread(holder)))
        return false;
    struct buffer stack = holder->hold.stack;
    holder->hold = *request;
    holder->hold.stack = stack;
    holder->started_ns = clock_now_ns(CLOCK_MONOTONIC);
    holder->phase = HOLDING;
    sem_post(&holder->work);
    return true;
}

void holders_collect(struct holders *holders, void (*visit)(void *context, const struct hold *hold),
                     void *context)
{
    vec_each (item, &holders->all) {
        struct holder *holder = *item;
        if (holder->phase == HOLDING && holder->hold.wait == HOLD_SEIZING &&
            clock_now_ns(CLOCK_MONOTONIC) - holder->started_ns > LONGEST_SEIZE_NS)
            abandon(holder);
        if (holder->phase != FINISHED)
            continue;
        if (holder->must_exit)
            join_thread(holder);
        holder->phase = IDLE;
        visit(context, &holder->hold);
    }
}

void holders_settle(struct holders *holders)
{
    uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    vec_each (item, &holders->all) {
        struct holder *holder = *item;
        while (holder->phase == HOLDING && clock_now_ns(CLOCK_MONOTONIC) < deadline_ns)
            pause_briefly();
        abandon(holder);
        if (holder->must_exit)
            join_thread(holder);
    }
}

void holders_free(struct holders *holders)
{
    holders_settle(holders);
    vec_each (item, &holders->all) {
        struct holder *holder = *item;
        if (holder->has_thread) {
            sem_post(&holder->work);
            join_thread(holder);
        }
        vec_free(&holder->hold.stack);
        free(holder);
    }
    vec_free(&holders->all);
}
