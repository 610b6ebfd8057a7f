#include "code/runtimes/watch.h"

#include <pthread.h>

#include "base/units.h"
#include "base/vec.h"
#include "base/worker.h"
#include "code/runtimes/runtime.h"

/* The first is how closely a perf map's lines are timed. */
#define ACTIVE_INTERVAL_NS (10 * MILLISECOND)
#define QUIET_INTERVAL_NS (250 * MILLISECOND)

struct watched {
    struct runtime *runtime;
    uint64_t due_ns;
};

struct runtime_watch {
    struct worker *worker;
    VEC(struct watched) watched; /* The worker's. */

    pthread_mutex_t lock; /* Never held while a file is read. */
    pthread_cond_t changed;
    VEC(struct watched) added;
    bool is_closing;
};

/* Returns when the next is due. */
static uint64_t visit_those_due(struct runtime_watch *watch)
{
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC), next_ns = now_ns + QUIET_INTERVAL_NS;
    size_t kept = 0;
    vec_each (watched, &watch->watched) {
        if (watched->due_ns <= now_ns) {
            enum runtime_pace pace = runtime_refresh(watched->runtime);
            if (pace == RUNTIME_FINISHED) {
                module_release(watched->runtime->module);
                continue;
            }
            /* On a common beat, so that many processes cost no more wake-ups than one. */
            uint64_t interval_ns = pace == RUNTIME_ACTIVE ? ACTIVE_INTERVAL_NS : QUIET_INTERVAL_NS;
            watched->due_ns = (now_ns / interval_ns + 1) * interval_ns;
        }
        next_ns = MIN(next_ns, watched->due_ns);
        watch->watched.items[kept++] = *watched;
    }
    watch->watched.count = kept;
    return next_ns;
}

static void run(void *context)
{
    struct runtime_watch *watch = context;
    for (bool is_closing = false; !is_closing;) {
        uint64_t next_ns = visit_those_due(watch);
        struct timespec next = {(time_t)(next_ns / SECOND), (long)(next_ns % SECOND)};
        pthread_mutex_lock(&watch->lock);
        if (!watch->added.count && !watch->is_closing)
            pthread_cond_clockwait(&watch->changed, &watch->lock, CLOCK_MONOTONIC, &next);
        vec_each (added, &watch->added)
            vec_push(&watch->watched, *added);
        watch->added.count = 0;
        is_closing = watch->is_closing;
        pthread_mutex_unlock(&watch->lock);
    }
}

struct runtime_watch *runtime_watch_new(void)
{
    struct runtime_watch *watch = must_calloc(1, sizeof *watch);
    pthread_mutex_init(&watch->lock, NULL);
    pthread_cond_init(&watch->changed, NULL);
    watch->worker = worker_new("rearview-jit");
    worker_submit(watch->worker, run, watch);
    return watch;
}

void runtime_watch_add(struct runtime_watch *watch, struct runtime *runtime)
{
    module_retain(runtime->module);
    pthread_mutex_lock(&watch->lock);
    vec_push(&watch->added, (struct watched){runtime, 0});
    pthread_cond_signal(&watch->changed);
    pthread_mutex_unlock(&watch->lock);
}

void runtime_watch_free(struct runtime_watch *watch)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->lock);
    watch->is_closing = true;
    pthread_cond_signal(&watch->changed);
    pthread_mutex_unlock(&watch->lock);
    worker_free(watch->worker);
    vec_each (watched, &watch->watched)
        module_release(watched->runtime->module);
    vec_free(&watch->watched);
    vec_free(&watch->added);
    pthread_cond_destroy(&watch->changed);
    pthread_mutex_destroy(&watch->lock);
    free(watch);
}
