/* convoys THREADS SECONDS SLOW: threads that queue for a few locks. For the last SLOW seconds the
 * main thread does so too, within one call of request(). */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { LOCKS = 16 };

static pthread_mutex_t locks[LOCKS];

static void update(unsigned *seed)
{
    pthread_mutex_t *lock = &locks[rand_r(seed) % LOCKS];
    pthread_mutex_lock(lock);
    for (int i = 0; i < 5000; i++)
        rand_r(seed);
    usleep(2000);
    pthread_mutex_unlock(lock);
}

static void *work(void *unused)
{
    for (unsigned seed = (unsigned)gettid();; usleep(10000 + (unsigned)rand_r(&seed) % 60000))
        update(&seed);
    return unused;
}

__attribute__((noipa)) static void request(time_t until)
{
    for (unsigned seed = 1; time(NULL) < until;)
        update(&seed);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    pthread_t thread;
    for (int i = 0; i < LOCKS; i++)
        pthread_mutex_init(&locks[i], NULL);
    for (int i = 0; i < atoi(argv[1]); i++)
        if (pthread_create(&thread, NULL, work, NULL) != 0)
            return 1;
    sleep((unsigned)(atoi(argv[2]) - atoi(argv[3])));
    request(time(NULL) + 1 + atoi(argv[3]));
    return 0;
}
