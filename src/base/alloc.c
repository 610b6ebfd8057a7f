#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("rearview: out of memory\n", stderr);
        _exit(1);
    }
    return memory;
}

void *must_calloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *must_realloc(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size));
}

char *must_strdup(const char *text)
{
    return checked(strdup(text));
}

char *must_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    return checked(size < 0 ? NULL : text);
}

void *must_map_zeros(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    checked(memory == MAP_FAILED ? NULL : memory);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

void unmap_zeros(void *memory, size_t size)
{
    if (memory)
        munmap(memory, size);
}
