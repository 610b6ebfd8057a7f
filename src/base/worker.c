#include "base/worker.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "base/say.h"
#include "base/vec.h"

#define MAX_AT_ONCE 64

struct job {
    void (*run)(void *context); /* NULL ends the thread. */
    void *context;
};

struct worker {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    VEC(struct job) jobs; /* The first stays here while it runs. */
};

static void *work(void *context)
{
    struct worker *worker = context;
    pthread_mutex_lock(&worker->lock);
    for (;;) {
        while (!worker->jobs.count)
            pthread_cond_wait(&worker->changed, &worker->lock);
        struct job job = worker->jobs.items[0];
        pthread_mutex_unlock(&worker->lock);
        if (!job.run)
            return NULL;
        job.run(job.context);
        pthread_mutex_lock(&worker->lock);
        vec_remove(&worker->jobs, 0, 1);
        pthread_cond_broadcast(&worker->changed);
    }
}

struct worker *worker_new(const char *name)
{
    struct worker *worker = must_calloc(1, sizeof *worker);
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&worker->thread, NULL, work, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        say("cannot start a thread: %s; raise the limit on processes (ulimit -u)",
            strerror(failure));
        _exit(1);
    }
    pthread_setname_np(worker->thread, name);
    return worker;
}

void worker_submit(struct worker *worker, void (*run)(void *context), void *context)
{
    pthread_mutex_lock(&worker->lock);
    vec_push(&worker->jobs, (struct job){run, context});
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

void worker_wait(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    while (worker->jobs.count)
        pthread_cond_wait(&worker->changed, &worker->lock);
    pthread_mutex_unlock(&worker->lock);
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    worker_submit(worker, NULL, NULL);
    pthread_join(worker->thread, NULL);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    vec_free(&worker->jobs);
    free(worker);
}

size_t worker_cpu_count(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) < 0 ? CPU_SETSIZE : (size_t)CPU_COUNT(&cpus);
}

void worker_run_everywhere(const char *name, size_t most, void (*run)(void *context), void *context)
{
    size_t count = MIN(worker_cpu_count(), MIN(most, MAX_AT_ONCE));
    struct worker *workers[MAX_AT_ONCE];
    for (size_t i = 1; i < count; i++) {
        workers[i] = worker_new(name);
        worker_submit(workers[i], run, context);
    }
    run(context);
    for (size_t i = 1; i < count; i++)
        worker_free(workers[i]);
}
