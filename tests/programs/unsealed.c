/* Has memory that looks like librearview's but is not sealed, and truncates it on its cue. */
#include <sys/mman.h>

#include "workload.h"

int main(void)
{
    int fd = memfd_create("rearview-trace", 0);
    if (ftruncate(fd, 4 << 20) < 0)
        return 1;
    char *start = mmap(NULL, 4 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    memcpy(start + 8, "RERVTRC1", 8);
    await_go();
    int result = ftruncate(fd, 0);
    nap(0.05);
    return result;
}
