/* Stalls in the designs that servers use, where the thread nearest to the victim is innocent. */
#include <sys/epoll.h>
#include <sys/socket.h>

#include "planted.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER, queued = PTHREAD_COND_INITIALIZER;
static bool is_done, has_job;
static int ends[2];

static void set_and_broadcast(bool *flag, pthread_cond_t *condition)
{
    pthread_mutex_lock(&lock);
    *flag = true;
    pthread_mutex_unlock(&lock);
    pthread_cond_broadcast(condition);
}

static void await_flag(const bool *flag, pthread_cond_t *condition)
{
    pthread_mutex_lock(&lock);
    while (!*flag)
        pthread_cond_wait(condition, &lock);
    pthread_mutex_unlock(&lock);
}

static void await_done(void)
{
    await_flag(&is_done, &changed);
}

static void finish_slowly(void)
{
    announce();
    crunch();
    set_and_broadcast(&is_done, &changed);
    pause();
}

static void finish_other_jobs(void)
{
    for (bool other;; nap(0.015))
        set_and_broadcast(&other, &changed);
}

static void await_other_job(void)
{
    await_flag(&has_job, &changed);
}

/* All jobs report on one condition variable, so the victim is woken for those of others too. */
static void shared_condition(void)
{
    start_thread("culprit", finish_slowly);
    start_thread("bystander", finish_other_jobs);
    start_thread("waiter", await_other_job);
    await_announcement();
}

FRAME static void await_batch(void)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += STALL_S * 1e9;
    until =
        (struct timespec){until.tv_sec + until.tv_nsec / 1000000000, until.tv_nsec % 1000000000};
    pthread_cond_timedwait(&queued, &lock, &until);
}

static void commit_batches(void)
{
    announce();
    for (pthread_mutex_lock(&lock);; pthread_cond_broadcast(&changed)) {
        await_batch();
        is_done = true;
    }
}

static void fill_next_batch(void)
{
    announce();
    spin(0.001);
    await_done();
    pthread_cond_signal(&queued);
    pause();
}

static void await_commit(void)
{
    await_done();
    spin(0.005);
}

/* The culprit commits when its timer runs out. Its next wait, at the same place, is for another. */
static void group_commit(void)
{
    start_thread("culprit", commit_batches);
    start_thread("bystander", fill_next_batch);
    await_announcement();
    await_announcement();
}

static void answer_job(void)
{
    await_flag(&has_job, &queued);
    crunch();
    CHECK(write(ends[1], "", 1) == 1);
    pause();
}

static void read_requests(void)
{
    start_thread("culprit", answer_job);
    for (char byte; read(ends[1], &byte, 1) == 1;)
        set_and_broadcast(&has_job, &queued);
}

static void poll_requests(void)
{
    int set = epoll_create1(0);
    start_thread("culprit", answer_job);
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, ends[1], &(struct epoll_event){EPOLLIN, {0}}) == 0);
    for (char byte;; spin(0.001))
        if (epoll_wait(set, &(struct epoll_event){0}, 1, 8) == 1 && read(ends[1], &byte, 1) == 1)
            set_and_broadcast(&has_job, &queued);
}

/* One of the server's threads takes requests from the socket, and another one answers them. */
static void (*take_requests)(void);

static void serve(void)
{
    start_thread("bystander", take_requests);
    pause();
}

static void start_server(void (*run)(void))
{
    take_requests = run;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    start_process("server", serve);
    close(ends[1]);
}

static void reader_and_worker(void)
{
    start_server(read_requests);
}

static void reactor_and_worker(void)
{
    start_server(poll_requests);
}

static void ask(void)
{
    char byte = 0;
    CHECK(write(ends[0], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1);
}

const struct stall design_stalls[] = {
    {"shared-condition", shared_condition, await_done, "running", "culprit", "crunch", 1},
    {"group-commit", group_commit, await_commit, "sleep", "culprit", "await_batch", 1},
    {"reader-and-worker", reader_and_worker, ask, "running", "culprit", "crunch", 1},
    {"reactor-and-worker", reactor_and_worker, ask, "running", "culprit", "crunch", 1},
    {0},
};
