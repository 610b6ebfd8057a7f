/* Stalls on a futex. */
#include <limits.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "planted.h"

enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER, other_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t *mutex = &table_lock;
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t tickets;
static atomic_int is_done;
static pthread_t culprit;
static void (*work)(void) = crunch;

static void start_culprit(void (*run)(void))
{
    culprit = start_thread("culprit", run);
    await_announcement();
}

static void hold_mutex(void)
{
    pthread_mutex_lock(mutex);
    announce();
    work();
    pthread_mutex_unlock(mutex);
    pause();
}

static void take_mutex(void)
{
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
}

static void mutex_held_running(void)
{
    start_culprit(hold_mutex);
}

static void mutex_held_sleeping(void)
{
    work = doze;
    start_culprit(hold_mutex);
}

static void mutex_held_flushing(void)
{
    write_journal();
    work = flush;
    start_culprit(hold_mutex);
}

static void mutex_inheriting(void)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(mutex, &attributes);
    start_culprit(hold_mutex);
}

static void mutex_between_processes(void)
{
    mutex = mmap(NULL, sizeof *mutex, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(mutex, &attributes);
    start_process("culprit", hold_mutex);
    await_announcement();
}

static void queue_up(void)
{
    pthread_mutex_lock(mutex);
    spin(0.0002);
    pthread_mutex_unlock(mutex);
    pause();
}

static void convoy(void)
{
    start_culprit(hold_mutex);
    for (int i = 0; i < 4; i++)
        start_thread("waiter", queue_up);
}

/* It computes through most of the stall, and only then asks for the lock, again and again. */
static void barge(void)
{
    announce();
    spin(STALL_S / 4);
    for (;; nap(0.0001))
        take_mutex();
}

static void convoy_with_latecomers(void)
{
    work = doze;
    convoy();
    start_thread("waiter", barge);
    await_announcement();
}

static void hold_for_writing(void)
{
    pthread_rwlock_wrlock(&index_lock);
    announce();
    crunch();
    pthread_rwlock_unlock(&index_lock);
    pause();
}

static void hold_for_reading(void)
{
    pthread_rwlock_rdlock(&index_lock);
    announce();
    crunch();
    pthread_rwlock_unlock(&index_lock);
    pause();
}

static void writer(void)
{
    start_culprit(hold_for_writing);
}

static void reader(void)
{
    start_culprit(hold_for_reading);
}

static void lock_for_reading(void)
{
    pthread_rwlock_rdlock(&index_lock);
}

static void lock_for_writing(void)
{
    pthread_rwlock_wrlock(&index_lock);
}

/* Ends every kind of wait that has no owner. */
static void produce(void)
{
    announce();
    crunch();
    pthread_mutex_lock(mutex);
    is_done = 1;
    pthread_mutex_unlock(mutex);
    pthread_cond_signal(&filled);
    sem_post(&tickets);
    syscall(SYS_futex, &is_done, FUTEX_WAKE_PRIVATE, INT_MAX);
    pthread_barrier_wait(&barrier);
    pause();
}

static void producer(void)
{
    sem_init(&tickets, 0, 0);
    pthread_barrier_init(&barrier, NULL, 2);
    start_culprit(produce);
}

static void await_condition(void)
{
    pthread_mutex_lock(mutex);
    while (!is_done)
        pthread_cond_wait(&filled, mutex);
    pthread_mutex_unlock(mutex);
}

static struct timespec deadline(double seconds)
{
    uint64_t ns = now_ns(CLOCK_REALTIME) + (uint64_t)(seconds * 1e9);
    return (struct timespec){(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
}

static void await_condition_impatiently(void)
{
    pthread_mutex_lock(mutex);
    while (!is_done) {
        struct timespec until = deadline(STALL_S * 0.6);
        pthread_cond_timedwait(&filled, mutex, &until);
    }
    pthread_mutex_unlock(mutex);
}

static void await_ticket(void)
{
    sem_wait(&tickets);
}

static void await_barrier(void)
{
    pthread_barrier_wait(&barrier);
}

static void await_word(void)
{
    while (!is_done)
        syscall(SYS_futex, &is_done, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static void work_and_end(void)
{
    announce();
    crunch();
}

static void worker(void)
{
    start_culprit(work_and_end);
}

static void join(void)
{
    pthread_join(culprit, NULL);
}

enum { HOPS = 5 };
static pthread_mutex_t rungs[HOPS];
static atomic_int next_rung = HOPS - 1;

static void climb(void)
{
    int rung = next_rung--;
    pthread_mutex_lock(&rungs[rung]);
    announce();
    if (rung == HOPS - 1)
        crunch();
    else
        pthread_mutex_lock(&rungs[rung + 1]);
    pthread_mutex_unlock(&rungs[rung]);
    pause();
}

static void ladder(void)
{
    for (int i = 0; i < HOPS; i++) {
        start_thread(i ? "middle" : "culprit", climb);
        await_announcement();
    }
    mutex = &rungs[0];
}

static void hold_for_good(void)
{
    pthread_mutex_lock(mutex);
    announce();
    spin(STALL_S * 2);
    pause();
}

static void mutex_never_released(void)
{
    start_culprit(hold_for_good);
}

FRAME static void give_up(void)
{
    struct timespec until = deadline(STALL_S);
    pthread_mutex_timedlock(mutex, &until);
}

static void lock_both(void)
{
    pthread_mutex_lock(&table_lock);
    announce();
    pthread_mutex_lock(&other_lock);
}

static void end_it_all(void)
{
    nap(STALL_S * 2);
    _exit(0);
}

static void deadlock(void)
{
    pthread_mutex_lock(&other_lock);
    start_culprit(lock_both);
    start_thread("bystander", end_it_all);
}

const struct stall lock_stalls[] = {
    {"mutex-running", mutex_held_running, take_mutex, "running", "culprit", "crunch", 1,
     "table_lock"},
    {"mutex-sleeping", mutex_held_sleeping, take_mutex, "sleep", "culprit", "doze", 1,
     "table_lock"},
    {"mutex-flushing", mutex_held_flushing, take_mutex, "disk", "culprit", "flush", 1, "journal"},
    {"mutex-inheriting", mutex_inheriting, take_mutex, "running", "culprit", "crunch", 1},
    {"mutex-shared", mutex_between_processes, take_mutex, "running", "culprit", "crunch", 1},
    {"convoy", convoy, take_mutex, "running", "culprit", "crunch", 1},
    {"convoy-latecomers", convoy_with_latecomers, take_mutex, "sleep", "culprit", "doze", 1},
    {"rwlock-writer", writer, lock_for_reading, "running", "culprit", "crunch", 1, "index_lock"},
    {"rwlock-reader", reader, lock_for_writing, "running", "culprit", "crunch", 1, "index_lock"},
    {"condition", producer, await_condition, "running", "culprit", "crunch", 1},
    {"condition-retried", producer, await_condition_impatiently, "running", "culprit", "crunch", 1},
    {"semaphore", producer, await_ticket, "running", "culprit", "crunch", 1, "tickets"},
    {"barrier", producer, await_barrier, "running", "culprit", "crunch", 1},
    {"futex", producer, await_word, "running", "culprit", "crunch", 1, "is_done"},
    {"join", worker, join, "running", "culprit", "crunch", 1},
    {"five-hops", ladder, take_mutex, "running", "culprit", "crunch", HOPS},
    {"mutex-timeout", mutex_never_released, give_up, "sleep", "victim", "give_up"},
    {"deadlock", deadlock, take_mutex, "deadlock", "victim", NULL, 2},
    {0},
};
