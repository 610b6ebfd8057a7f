/* The least that any sampler can cost an ordinary user's program: one clock for each thread, with
 * no ring, no stacks, no switches and no reader. It stays until it is killed.
 *
 *     floor TID... */
#include <err.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct perf_event_attr clock = {.size = sizeof clock,
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = 1000000000 / 999,
                                    .exclude_kernel = 1};
    for (int i = 1; i < argc; i++)
        if (syscall(SYS_perf_event_open, &clock, atoi(argv[i]), -1, -1, 0) < 0)
            err(1, "perf_event_open");
    pause();
}
