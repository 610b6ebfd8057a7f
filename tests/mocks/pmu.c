/* An LD_PRELOAD mock of a kernel with or without a PMU, as $MOCK_PMU is "present" or "absent".
 * When present, the cycle counter is that of a 1 GHz CPU, which cpu-clock's nanoseconds stand in
 * for. Every other hardware event fails as it does in a virtual machine. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

long syscall(long number, ...)
{
    long (*kernel)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    long args[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        args[i] = va_arg(list, long);
    va_end(list);

    struct perf_event_attr attr;
    const struct perf_event_attr *asked = (const struct perf_event_attr *)args[0];
    if (number == SYS_perf_event_open && asked->type == PERF_TYPE_HARDWARE) {
        const char *pmu = getenv("MOCK_PMU");
        if (!pmu || strcmp(pmu, "present") != 0 || asked->config != PERF_COUNT_HW_CPU_CYCLES) {
            errno = ENOENT;
            return -1;
        }
        /* The caller's headers may be of another version, with a struct of another size. */
        memset(&attr, 0, sizeof attr);
        memcpy(&attr, asked, asked->size < sizeof attr ? asked->size : sizeof attr);
        attr.size = sizeof attr;
        attr.type = PERF_TYPE_SOFTWARE;
        attr.config = PERF_COUNT_SW_CPU_CLOCK;
        args[0] = (long)&attr;
    }
    return kernel(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
