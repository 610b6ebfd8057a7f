/* happenings MODE ARGUMENT: causes a known number of events.
 *   faults N     touches N new pages in touch_pages
 *   seeks N      calls lseek(-7, 1000 + i, 1) N times in seek_nowhere, then takes a new name
 *   registers S  spins for S seconds in hold_registers, with 0x1111 and 0x2222 as its arguments
 *   wakes S      blocks on a thread called "alarm", then on timers while that has the CPU
 *   exits N      N times: lseek(-1, 12, 1), a nap, and close(-1); then the same with 0x4e, 2 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "workload.h"

FRAME void touch_pages(long count)
{
    long page = getpagesize();
    char *pages =
        mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * page, MADV_NOHUGEPAGE);
    for (long i = 0; i < count; i++)
        ((volatile char *)pages)[i * page] = 1;
}

FRAME void seek_nowhere(long count)
{
    for (long i = 0; i < count; i++)
        syscall(SYS_lseek, -7L, 1000 + i, 1L);
    prctl(PR_SET_NAME, "new \"name\"");
}

/* The arguments stay in the registers that they came in. */
FRAME void hold_registers(long first, long second)
{
    for (int i = 0; i < 1000000; i++)
        __asm__ volatile("" : : "r"(first), "r"(second));
}

static int ends[2];
static double delay;
static atomic_bool is_done;

static void *ring_alarm(void *unused)
{
    prctl(PR_SET_NAME, "alarm");
    TELL("{\"alarm\": %d}", gettid());
    nap(delay);
    (void)!write(ends[1], "", 1);
    while (!is_done)
        continue;
    return unused;
}

FRAME void wait_for_alarm(void)
{
    char byte;
    (void)!read(ends[0], &byte, 1);
}

FRAME void wait_for_timer(void)
{
    for (int i = 0; i < 20; i++)
        nap(delay / 10);
}

static void be_woken(void)
{
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    pthread_t thread;
    (void)!pipe(ends);
    pthread_create(&thread, NULL, ring_alarm, NULL);
    wait_for_alarm();
    wait_for_timer();
    is_done = true;
    pthread_join(thread, NULL);
}

static void pretend_to_exit(long count, long reason, long isa)
{
    for (long i = 0; i < count; i++) {
        syscall(SYS_lseek, -1L, reason, isa);
        nap(0.001);
        close(-1);
    }
}

int main(int argc, char **argv)
{
    const char *mode = argc > 2 ? argv[1] : "";
    if (strcmp(mode, "faults") == 0) {
        touch_pages(atol(argv[2]));
    } else if (strcmp(mode, "seeks") == 0) {
        seek_nowhere(atol(argv[2]));
    } else if (strcmp(mode, "registers") == 0) {
        FOR_CPU_SECONDS(atof(argv[2]))
        {
            hold_registers(0x1111, 0x2222);
        }
    } else if (strcmp(mode, "wakes") == 0) {
        delay = atof(argv[2]);
        be_woken();
    } else if (strcmp(mode, "exits") == 0) {
        pretend_to_exit(atol(argv[2]), 12, 1);
        pretend_to_exit(atol(argv[2]), 0x4e, 2);
    }
    return 0;
}
