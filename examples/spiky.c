/* A pretend server with a real latency spike. Requests take microseconds, until the session table
 * fills up: then one unlucky request sorts the whole table, and waits for a slow disk. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Keeps the example's functions apart, as those of a larger program would be. */
#define SEPARATE static __attribute__((noinline))

enum { REQUESTS = 1500, SESSIONS_PER_REQUEST = 400, CAPACITY = 1000 * SESSIONS_PER_REQUEST };

struct sessions {
    uint64_t last_used[CAPACITY];
    size_t count;
    uint64_t seed;
};

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_age(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

SEPARATE int write_audit_log(void)
{
    return nanosleep(&(struct timespec){.tv_nsec = 15000000}, NULL) == 0;
}

SEPARATE void evict_old_sessions(struct sessions *sessions)
{
    qsort(sessions->last_used, sessions->count, sizeof *sessions->last_used, compare_age);
    if (write_audit_log())
        sessions->count /= 4;
}

SEPARATE void handle_request(struct sessions *sessions)
{
    if (sessions->count == CAPACITY)
        evict_old_sessions(sessions);
    for (int i = 0; i < SESSIONS_PER_REQUEST; i++) {
        sessions->seed = sessions->seed * 6364136223846793005u + 1442695040888963407u;
        sessions->last_used[sessions->count++] = sessions->seed;
    }
}

int main(void)
{
    static struct sessions sessions;
    double slowest_ms = 0;
    for (int i = 0; i < REQUESTS; i++) {
        double start_ms = now_ms();
        handle_request(&sessions);
        double took_ms = now_ms() - start_ms;
        slowest_ms = took_ms > slowest_ms ? took_ms : slowest_ms;
        nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
    }
    printf("spiky: by its own clock, the slowest of %d requests took %.1f ms\n", REQUESTS,
           slowest_ms);
    return 0;
}
