/* Gives each thread its timer and its signal stack, and takes them back when it ends. */
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

#include "timer/timer.h"

/* A handler of the program's that asks for a signal stack, and has none, runs on ours. So it is
 * large. Only the pages that are used take memory. */
#define SLOT_SIZE ((size_t)256 * 1024)

/* Slots are mapped several at a time, since a process may have only so many mappings. */
#define MOST_SLOTS_AT_ONCE 64

#define LARGEST_MAIN_STACK ((rlim_t)8 << 20)

/* More than lies above a thread's descriptor in its stack's mapping. */
#define DESCRIPTOR_SIZE 8192

#define NO_TIMER (-1)

/* The calling thread's user and system time. It moves in the kernel's ticks, so a period of it is
 * one tick that found the thread running, however short its bursts are. */
#define THREAD_TICK_CLOCK (-4)

/* It lies at the top of its slot, above the signal stack. Slots are reused and never unmapped. */
struct slot {
    _Atomic int timer;
    void *(*start)(void *argument);
    void *argument;
    size_t stack_size;
    struct slot *next, *next_free;
    struct sampled_thread thread;
};

static struct {
    _Atomic pid_t pid; /* 0 until sampling starts. A child of vfork() has another. */
    pthread_key_t key;
    size_t most_slots;
    atomic_int busy; /* How many threads are making system calls of ours. */
    struct slot *_Atomic all;

    pthread_mutex_t lock; /* For the rest, and for adding to `all`. */
    struct slot *free;
    char *unused;
    size_t count, unused_count;
} threads = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* System calls of ours are made only between these two. */
static bool enter(void)
{
    threads.busy++;
    if (threads.pid && !timer_status.process_obstacle)
        return true;
    threads.busy--;
    return false;
}

static void leave(void)
{
    threads.busy--;
}

static struct slot *new_slot(void)
{
    if (threads.count >= threads.most_slots)
        return NULL;
    if (!threads.unused_count) {
        size_t count =
            threads.count / 4 < MOST_SLOTS_AT_ONCE ? threads.count / 4 + 1 : MOST_SLOTS_AT_ONCE;
        long start = raw_syscall(SYS_mmap, 0, (long)(count * SLOT_SIZE), PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (start < 0)
            return NULL;
        RAW(SYS_madvise, start, count * SLOT_SIZE, MADV_NOHUGEPAGE, 0);
        threads.unused = (char *)start;
        threads.unused_count = count;
    }
    threads.unused += SLOT_SIZE;
    threads.unused_count--;
    threads.count++;
    struct slot *slot = (struct slot *)(void *)threads.unused - 1;
    slot->timer = NO_TIMER;
    slot->next = threads.all;
    threads.all = slot;
    return slot;
}

static struct slot *take_slot(void)
{
    pthread_mutex_lock(&threads.lock);
    struct slot *slot = threads.free;
    if (slot)
        threads.free = slot->next_free;
    else if (!(slot = new_slot()))
        timer_status.thread_obstacle = TIMER_LIMITS;
    pthread_mutex_unlock(&threads.lock);
    return slot;
}

static void give_back(struct slot *slot)
{
    pthread_mutex_lock(&threads.lock);
    slot->next_free = threads.free;
    threads.free = slot;
    pthread_mutex_unlock(&threads.lock);
}

static stack_t signal_stack_of(struct slot *slot)
{
    return (stack_t){.ss_sp = (char *)(slot + 1) - SLOT_SIZE, .ss_size = SLOT_SIZE - sizeof *slot};
}

/* False if a handler is running on it. */
static bool give_up_signal_stack(struct slot *slot)
{
    stack_t now;
    return RAW(SYS_sigaltstack, NULL, &now, 0, 0) < 0 || now.ss_sp != signal_stack_of(slot).ss_sp ||
           RAW(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL, 0, 0) == 0;
}

static void start_timer(struct slot *slot)
{
    uint64_t period_ns = launch.settings[TIMER_PERIOD_NS];
    struct timespec period = {(time_t)(period_ns / 1000000000), (long)(period_ns % 1000000000)};
    struct itimerspec times = {period, period};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = TIMER_SIGNAL,
                             .sigev_value.sival_ptr = &slot->thread};
    event._sigev_un._tid = slot->thread.tid = (pid_t)RAW(SYS_gettid, 0, 0, 0, 0);
    slot->thread.python.tid = slot->thread.tid;
    slot->thread.python.pthread = pthread_self();
    slot->thread.python.state = slot->thread.python.rests = 0;
    int timer;
    if (RAW(SYS_timer_create, THREAD_TICK_CLOCK, &event, &timer, 0) < 0) {
        timer_status.thread_obstacle = TIMER_LIMITS;
        return;
    }
    slot->timer = timer;
    RAW(SYS_timer_settime, timer, 0, &times, NULL);
}

static void delete_timer(struct slot *slot)
{
    int timer = atomic_exchange(&slot->timer, NO_TIMER);
    if (timer != NO_TIMER)
        RAW(SYS_timer_delete, timer, 0, 0, 0);
}

/* A library that started before us may have given the main thread a signal stack. */
static __attribute__((noinline)) void begin_thread(struct slot *slot, uintptr_t top, size_t size)
{
    stack_t ours = signal_stack_of(slot), before;
    slot->thread.stack_top = top;
    slot->thread.stack_bottom = top - size;
    pthread_setspecific(threads.key, slot);
    if (!enter())
        return;
    if (RAW(SYS_sigaltstack, NULL, &before, 0, 0) == 0 && before.ss_flags & SS_DISABLE &&
        RAW(SYS_sigaltstack, &ours, NULL, 0, 0) == 0)
        start_timer(slot);
    else
        timer_status.thread_obstacle = TIMER_OWN_SIGNAL_STACK;
    leave();
}

static void end_thread(void *slot)
{
    if (!enter())
        return;
    delete_timer(slot);
    if (give_up_signal_stack(slot))
        give_back(slot);
    leave();
}

/* The child has one thread and no timers. The other threads' slots are left where they are. */
static void begin_child(void)
{
    struct slot *slot = pthread_getspecific(threads.key);
    threads.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    threads.all = slot;
    threads.free = NULL;
    threads.busy = 0;
    threads.unused_count = 0;
    timer_status.head = timer_status.periods = 0;
    if (timer_status.process_obstacle != TIMER_SANDBOX)
        threads.pid = (pid_t)RAW(SYS_getpid, 0, 0, 0, 0);
    if (!enter())
        return;
    if (slot) {
        slot->next = NULL;
        if (atomic_exchange(&slot->timer, NO_TIMER) != NO_TIMER)
            start_timer(slot);
    }
    leave();
}

void threads_start(void)
{
    struct rlimit signals, stack;
    getrlimit(RLIMIT_SIGPENDING, &signals);
    getrlimit(RLIMIT_STACK, &stack);
    /* Each timer counts as a pending signal, and the program must not run short of those. */
    threads.most_slots = signals.rlim_cur / 2;
    struct slot *slot = take_slot();
    if (!slot || pthread_key_create(&threads.key, end_thread) != 0 ||
        pthread_atfork(NULL, NULL, begin_child) != 0) {
        timer_status.process_obstacle = TIMER_LIMITS;
        return;
    }
    threads.pid = getpid();
    handler_install();
    /* The kernel puts these bytes just above the arguments' pointers. They and the arguments take
     * up to a quarter of the limit. */
    begin_thread(slot, getauxval(AT_RANDOM),
                 (stack.rlim_cur < LARGEST_MAIN_STACK ? stack.rlim_cur : LARGEST_MAIN_STACK) / 4 *
                     3);
}

bool threads_stop(enum timer_obstacle obstacle)
{
    /* A child of vfork() shares our memory but has no timers. One of a bare clone() has a copy. */
    if (timer_status.process_obstacle == TIMER_SANDBOX || (threads.pid && threads.pid != getpid()))
        return false;
    if (atomic_exchange(&timer_status.process_obstacle, obstacle))
        return false;
    /* The wait is bounded, because this may be a signal handler that has interrupted us. */
    for (int tries = 0; threads.busy && tries < 1000; tries++)
        RAW(SYS_nanosleep, &(struct timespec){.tv_nsec = 100000}, NULL, 0, 0);
    for (struct slot *slot = threads.all; slot; slot = slot->next)
        delete_timer(slot);
    return true;
}

void threads_make_room(void)
{
    if (!threads.pid || !threads_stop(TIMER_LIMITS))
        return;
    handler_close();
    struct slot *slot = pthread_getspecific(threads.key);
    if (!slot || !give_up_signal_stack(slot))
        return;
    stack_t stack = signal_stack_of(slot);
    RAW(SYS_munmap, stack.ss_sp, stack.ss_size & -(size_t)getpagesize(), 0, 0);
}

/* A stack of the program's may be too small for one more frame, or be freed while it is set. */
void threads_change_signal_stack(const stack_t *stack)
{
    if (!stack || !enter())
        return;
    struct slot *slot = pthread_getspecific(threads.key);
    if (slot && threads.pid == getpid()) {
        delete_timer(slot);
        if (!(stack->ss_flags & SS_DISABLE))
            timer_status.thread_obstacle = TIMER_OWN_SIGNAL_STACK;
    }
    leave();
}

/* glibc keeps a thread's descriptor at the top of its stack. */
static void *run_thread(void *context)
{
    struct slot *slot = context;
    begin_thread(slot, (uintptr_t)pthread_self(), slot->stack_size - DESCRIPTOR_SIZE);
    return slot->start(slot->argument);
}

/* NULL if the thread is not to be sampled. */
static struct slot *prepare_thread(const pthread_attr_t *attributes, void *(*start)(void *),
                                   void *argument)
{
    start_once();
    if (!enter())
        return NULL;
    struct slot *slot = take_slot();
    leave();
    if (!slot)
        return NULL;
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(attributes ?: &defaults, &slot->stack_size);
    pthread_attr_destroy(&defaults);
    slot->start = start;
    slot->argument = argument;
    return slot;
}

/* glibc installs its own handler when the first thread is made. */
static int finish_thread(struct slot *slot, int error)
{
    if (error)
        give_back(slot);
    if (enter()) {
        handler_install();
        leave();
    }
    return error;
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*start)(void *), void *argument)
{
    struct slot *slot = prepare_thread(attributes, start, argument);
    if (!slot)
        return NEXT(pthread_create)(thread, attributes, start, argument);
    return finish_thread(slot, NEXT(pthread_create)(thread, attributes, run_thread, slot));
}

/* The result passes through in its register, so the two types of function are interchangeable. */
EXPORTED int thrd_create(thrd_t *thread, thrd_start_t start, void *argument)
{
    struct slot *slot = prepare_thread(NULL, (void *(*)(void *))(void (*)(void))start, argument);
    if (!slot)
        return NEXT(thrd_create)(thread, start, argument);
    return finish_thread(slot,
                         NEXT(thrd_create)(thread, (thrd_start_t)(void (*)(void))run_thread, slot));
}
