/* Sixty threads take short naps, 6,000 times a second in all. After a while the main thread makes
 * one request of twenty naps. With the argument "hot" it makes very many quick requests, and then
 * eight of one nap each, whose times it tells. */
#include <pthread.h>

#include "workload.h"

#define THREADS 60
#define NAP_SECONDS 0.01

static void *keep_napping(void *unused)
{
    for (;;)
        nap(NAP_SECONDS);
    return unused;
}

FRAME static void request(int naps, double seconds)
{
    for (int i = 0; i < naps; i++)
        nap(seconds);
}

static void serve(int rounds, bool is_hot)
{
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; is_hot && i < 2000; i++)
            request(0, 0);
        nap(NAP_SECONDS);
    }
}

int main(int argc, char **argv)
{
    bool is_hot = argc > 1 && strcmp(argv[1], "hot") == 0;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&(pthread_t){0}, NULL, keep_napping, NULL);
    serve(55, is_hot);
    if (!is_hot)
        request(20, NAP_SECONDS);
    for (int i = 0; is_hot && i < 8; i++) {
        uint64_t start_ns = now_ns(CLOCK_MONOTONIC);
        request(1, 0.018);
        TELL("{\"start\": %" PRIu64 ", \"end\": %" PRIu64 "}", start_ns, now_ns(CLOCK_MONOTONIC));
        serve(2, true);
    }
    return 0;
}
