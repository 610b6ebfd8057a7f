/* As a library, it has a zone. As a program, it loads that library in a thread, closes it again,
 * and lets the thread end. */
#include <dlfcn.h>
#include <pthread.h>

#include "workload.h"

#ifdef AS_PLUGIN
#include <rearview/trace.h>

void work(void)
{
    while (!rearview_is_on())
        nap(0.001);
    REARVIEW_ZONE("in the plugin");
}
#else
static void *use(void *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    ((void (*)(void))dlsym(plugin, "work"))();
    dlclose(plugin);
    return NULL;
}

int main(int argc, char **argv)
{
    await_go();
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, use, argv[argc - 1]);
        pthread_join(thread, NULL);
    }
    return 0;
}
#endif
