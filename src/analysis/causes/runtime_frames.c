#include "analysis/causes/runtime_frames.h"

#include <fnmatch.h>

static const struct runtime_frame rows[] = {
    /* CPython */
    {"take_gil", RUNTIME_LOCK, "the GIL"},
    {"PyThread_acquire_lock_timed*", RUNTIME_WAIT, "a Python lock"},
    {"_PyMutex_LockTimed", RUNTIME_WAIT, "a Python lock"},
    {"gc_collect_main*", RUNTIME_WORK, "collecting garbage"},
    {"_PyGC_Collect*", RUNTIME_WORK, "collecting garbage"},

    /* Go */
    {"runtime.gcAssistAlloc", RUNTIME_WORK, "collecting garbage"},
    {"runtime.gcStart", RUNTIME_WORK, "collecting garbage"},
    {"runtime.gcBgMarkWorker", RUNTIME_WORK, "collecting garbage"},

    /* HotSpot. Its pauses, and V8's, are in pauses.c. */
    {"ObjectMonitor::enter*", RUNTIME_WAIT, "a synchronized block"},
    {"java.util.concurrent.locks.ReentrantLock.lock*", RUNTIME_WAIT, "a ReentrantLock"},
    {"java.util.concurrent.locks.ReentrantReadWriteLock$*Lock.lock*", RUNTIME_WAIT,
     "a ReentrantReadWriteLock"},
};

static const struct runtime_frame *find(const struct catalog *catalog, uint32_t stack, bool is_work)
{
    for (; stack; stack = catalog->stacks.items[stack].parent)
        for (size_t i = 0; i < COUNT_OF(rows); i++)
            if ((rows[i].role == RUNTIME_WORK) == is_work &&
                fnmatch(rows[i].function, stack_function(catalog, stack)->name, 0) == 0)
                return &rows[i];
    return NULL;
}

const struct runtime_frame *runtime_work_in(const struct catalog *catalog, uint32_t stack)
{
    return find(catalog, stack, true);
}

const struct runtime_frame *runtime_wait_in(const struct catalog *catalog, uint32_t stack)
{
    return find(catalog, stack, false);
}
