/* remapped SECONDS: moves its text onto anonymous memory, as loaders of huge pages do, and works.
 */
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

extern char _init[], etext[];

FRAME void after_the_move(double seconds)
{
    spin(seconds);
}

int main(int argc, char **argv)
{
    uintptr_t page = (uintptr_t)getpagesize(), start = (uintptr_t)_init & -page;
    size_t size = (((uintptr_t)etext + page - 1) & -page) - start;
    void *copy =
        mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, (void *)start, size);
    /* The kernel tells a recorder of the change of protection, but not of the move. */
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)start) == MAP_FAILED ||
        mprotect((void *)start, size, PROT_READ | PROT_EXEC) < 0)
        return 1;
    puts("ready");
    fflush(stdout);
    after_the_move(atof(argv[1]));
    return 0;
}
