#include "trace/counter_access.h"

#include <errno.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "trace/segment.h"

enum access { ACCESS_UNKNOWN, ACCESS_ALLOWED, ACCESS_DENIED };

static _Thread_local enum access access_here __attribute__((tls_model("initial-exec")));
static atomic_bool was_ever_denied;

bool counter_access_is_allowed(void)
{
    if (!was_ever_denied)
        return true;
    if (access_here == ACCESS_UNKNOWN) {
        int error = errno, mode = PR_TSC_ENABLE;
        syscall(SYS_prctl, PR_GET_TSC, &mode, 0L, 0L, 0L);
        access_here = mode == PR_TSC_ENABLE ? ACCESS_ALLOWED : ACCESS_DENIED;
        errno = error;
    }
    return access_here == ACCESS_ALLOWED;
}

bool counter_access_check(void)
{
    if (counter_access_is_allowed())
        return true;
    atomic_fetch_add_explicit(&segment->lost_without_counter, 1, memory_order_relaxed);
    return false;
}

static bool is_strict_mode(int option, unsigned long value)
{
    return option == PR_SET_SECCOMP && value == SECCOMP_MODE_STRICT;
}

bool counter_access_before(int option, unsigned long value)
{
    if (!is_strict_mode(option, value) && !(option == PR_SET_TSC && value == PR_TSC_SIGSEGV))
        return false;
    access_here = ACCESS_DENIED;
    was_ever_denied = true;
    return true;
}

void counter_access_after(int option, unsigned long value, bool has_failed)
{
    /* In strict mode, to ask the kernel would be fatal. */
    if (option == PR_SET_TSC || (is_strict_mode(option, value) && has_failed))
        access_here = ACCESS_UNKNOWN;
}
