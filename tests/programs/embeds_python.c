/* embeds_python LIBPYTHON ARGUMENT...: runs Python from its shared library. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    return ((int (*)(int, char **))dlsym(library, "Py_BytesMain"))(argc - 1, argv + 1);
}
