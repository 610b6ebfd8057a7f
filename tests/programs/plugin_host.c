/* plugin_host SECONDS LIBRARY...: loads, runs and unloads each, and prints where and when. */
#include <dlfcn.h>

#include "workload.h"

int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        if (!library)
            return 1;
        void (*run)(double) = (void (*)(double))dlsym(library, "run_plugin");
        uint64_t start = now_ns(CLOCK_MONOTONIC);
        run(atof(argv[1]));
        TELL("{\"%d\": {\"address\": \"%p\", \"start\": %" PRIu64 ", \"end\": %" PRIu64 "}}", i - 2,
             (void *)run, start, now_ns(CLOCK_MONOTONIC));
        dlclose(library);
    }
    return 0;
}
