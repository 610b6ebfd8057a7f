/* reloader: loads libreloaded.so twice, by a name that only its own run path can find. Built with
 * -DLIBRARY, it is that library. */
#include <dlfcn.h>

#include "workload.h"

#ifdef LIBRARY

static int base;

FRAME int hidden_helper(int n)
{
    return n * 2 + base;
}

FRAME int plugin_work(int n)
{
    return hidden_helper(n) + 1;
}

__attribute__((constructor)) static void plugin_start(void)
{
    base = hidden_helper(50);
}

#else

int main(void)
{
    for (int i = 0; i < 2; i++) {
        void *library = dlopen("libreloaded.so", RTLD_LAZY);
        if (!library)
            return puts(dlerror());
        TELL("%d", ((int (*)(int))dlsym(library, "plugin_work"))(i));
        dlclose(library);
    }
    return 0;
}

#endif
