/* Spins for 0.1 s while the timer's library seems to be writing a sample, as when one thread is
 * preempted there and the others run on. It spins for as long before and after. */
#include <link.h>

#include "source/timer/layout.h"
#include "workload.h"

static int find_status(struct dl_phdr_info *object, size_t size, void *status)
{
    (void)size;
    if (!strstr(object->dlpi_name, TIMER_LIBRARY))
        return 0;
    *(uintptr_t *)status = object->dlpi_addr + ((ElfW(Ehdr) *)object->dlpi_addr)->e_entry;
    return 1;
}

FRAME void held(void)
{
    spin(0.1);
}

int main(void)
{
    struct timer_status *status;
    if (!dl_iterate_phdr(find_status, &status))
        return 1;
    spin(0.1);
    status->head++;
    held();
    status->head--;
    spin(0.1);
    return 0;
}
