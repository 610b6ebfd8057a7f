/* late_library SECONDS LIBRARY: on its cue it loads a plugin, for a thread that is older to run. */
#include <dlfcn.h>
#include <pthread.h>

#include "workload.h"

static pthread_barrier_t loaded;
static void (*run)(double);

static void *worker(void *seconds)
{
    pthread_barrier_wait(&loaded);
    run(atof(seconds));
    TELL("{\"tid\": %d}", gettid());
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_barrier_init(&loaded, NULL, 2);
    pthread_create(&thread, NULL, worker, argv[1]);
    await_go();
    run = (void (*)(double))dlsym(dlopen(argv[argc - 1], RTLD_NOW), "run_plugin");
    TELL("loaded");
    await_go();
    pthread_barrier_wait(&loaded);
    return pthread_join(thread, NULL);
}
