/* Gives the process another time-stamp counter: the kernel makes rdtsc fault, and the handler
 * answers. The counter passes 2^64 at $COUNTER_WRAPS_AT, on CLOCK_MONOTONIC, and runs at
 * $COUNTER_GHZ, give or take a drift of 1%. */
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
static double wraps_at_ns, ghz;

/* The vDSO would read the counter. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    return (int)syscall(SYS_clock_gettime, clock, time);
}

/* A fault while the signal is blocked would be fatal. */
int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    uint64_t bits = set ? *(const uint64_t *)set & ~(UINT64_C(1) << (SIGSEGV - 1)) : 0;
    return syscall(SYS_rt_sigprocmask, how, set ? &bits : NULL, old, sizeof bits) ? EINVAL : 0;
}

static void answer(int number, siginfo_t *info, void *context)
{
    greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)regs[REG_RIP];
    if (info->si_code != SI_KERNEL || code[0] != 0x0f) {
        signal(number, SIG_DFL);
        return;
    }
    struct timespec now;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    double ns = (double)now.tv_sec * 1e9 + (double)now.tv_nsec - wraps_at_ns;
    uint64_t ticks = (uint64_t)(int64_t)(ns * ghz * (ns < 0 ? 0.99 : 1.01));
    regs[REG_RAX] = (uint32_t)ticks;
    regs[REG_RDX] = (greg_t)(ticks >> 32);
    regs[REG_RIP] += code[1] == 0x31 ? 2 : 3; /* rdtsc or rdtscp */
}

__attribute__((constructor)) static void start(void)
{
    wraps_at_ns = atof(getenv("COUNTER_WRAPS_AT"));
    ghz = atof(getenv("COUNTER_GHZ"));
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    /* Not through prctl(), where librearview would see it and leave the counter alone. */
    syscall(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV, 0L, 0L, 0L);
}
#endif
