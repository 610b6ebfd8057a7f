#include "registry.h"

#include <rearview/trace.h>
#include <unistd.h>

#include "queues/queue.h"

#define EXIT_PATIENCE_NS 200000000
#define MAX_WATCHED_THREADS 256

/* Every command of every thread looks up its device, so that takes no lock. For this, slots are
 * used again but never freed. */
struct slot {
    struct slot *next;
    _Atomic uint64_t key; /* 0 while it is free. */
    struct device *device;
};

static _Atomic(struct slot *) slots;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t newest_pid;

static struct slot *find_slot(uint64_t key)
{
    struct slot *slot = slots;
    while (slot && slot->key != key)
        slot = slot->next;
    return slot;
}

struct device *device_of(const void *object)
{
    const struct slot *slot = find_slot(dispatch_key(object));
    return slot ? slot->device : NULL;
}

static void stop_timing(struct device *device)
{
    if (device->pid != getpid() || device->exit_deadline_ns)
        return;
    if (device->frame)
        rearview_frames_stop(FRAME_SERIES);
    device->exit_deadline_ns = now_ns() + EXIT_PATIENCE_NS;
    for (uint32_t i = 0; i < device->queues.count; i++)
        queue_finish(device->queues.items[i]);
}

static void finish_at_exit(void)
{
    /* In the child of a fork, the lock may be held for good. */
    if (newest_pid != getpid())
        return;
    pthread_mutex_lock(&lock);
    for (struct slot *slot = slots; slot; slot = slot->next)
        if (slot->key)
            stop_timing(slot->device);
    pthread_mutex_unlock(&lock);
}

/* Exit handlers run newest first, and drivers and layers add theirs at any time: a static object of
 * C++ does so when it is first used. */
static void get_ahead_at_exit(void *unused)
{
    (void)unused;
    atexit(finish_at_exit);
}

/* What C++ uses for thread_local. exit() runs the calling thread's before any exit handler. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((weak)) int __cxa_thread_atexit_impl(void (*run)(void *), void *with, void *library);

void registry_watch_exit(void)
{
    static _Thread_local bool is_watched;
    static atomic_ulong thread_count, call_count;
    /* A thread that merely ends leaves an exit handler behind, hence the limit. */
    if (!is_watched && __cxa_thread_atexit_impl &&
        (thread_count++ < MAX_WATCHED_THREADS || gettid() == getpid()))
        __cxa_thread_atexit_impl(get_ahead_at_exit, NULL, &lock);
    is_watched = true;
    /* The best that can be done for an exit() in a thread that the layer never meets. */
    if (__builtin_popcountl(++call_count) == 1)
        get_ahead_at_exit(NULL);
}

bool registry_add(struct device *device)
{
    pthread_mutex_lock(&lock);
    struct slot *slot = find_slot(0);
    if (!slot && (slot = calloc(1, sizeof *slot))) {
        slot->next = slots;
        slots = slot;
    }
    if (slot) {
        slot->device = device;
        slot->key = dispatch_key(device->handle);
        newest_pid = device->pid;
    }
    pthread_mutex_unlock(&lock);
    /* Its driver may have been loaded since the last device was made. */
    get_ahead_at_exit(NULL);
    registry_watch_exit();
    return slot;
}

void registry_remove(const struct device *device)
{
    pthread_mutex_lock(&lock);
    find_slot(dispatch_key(device->handle))->key = 0;
    pthread_mutex_unlock(&lock);
}

void registry_abandon(const struct instance *instance)
{
    pthread_mutex_lock(&lock);
    for (struct slot *slot = slots; slot; slot = slot->next)
        if (slot->key && slot->device->instance == instance) {
            stop_timing(slot->device);
            slot->key = 0;
        }
    pthread_mutex_unlock(&lock);
}
