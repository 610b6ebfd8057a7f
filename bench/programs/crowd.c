/* crowd THREADS SECONDS: threads that each work a little and sleep a little. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { KEYS = 300 };

static int by_key(const void *left, const void *right)
{
    return (*(const int *)left > *(const int *)right) - (*(const int *)left < *(const int *)right);
}

static void *work(void *unused)
{
    for (unsigned seed = (unsigned)gettid();; usleep(10000 + (unsigned)rand_r(&seed) % 40000)) {
        int keys[KEYS];
        for (size_t i = 0; i < KEYS; i++)
            keys[i] = rand_r(&seed);
        qsort(keys, KEYS, sizeof *keys, by_key);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    for (int i = 0; argc == 3 && i < atoi(argv[1]); i++)
        if (pthread_create(&thread, NULL, work, NULL) != 0)
            return 1;
    return argc != 3 || sleep((unsigned)atoi(argv[2])) != 0;
}
