/* The signal handler, which copies a sample into the ring. It can interrupt any code, so it calls
 * nothing that a program could have replaced, and uses neither errno nor thread-local storage. */
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <ucontext.h>

#include "timer/timer.h"

/* A fibre's stack has no known end, so a copy of it is mostly other memory. */
#define LONGEST_FOREIGN_STACK 32768

/* glibc's sigaction() refuses our signal. */
struct kernel_sigaction {
    void (*handler)(int signal, siginfo_t *info, void *context);
    uint64_t flags;
    void (*restorer)(void);
    uint64_t mask;
};

static void (*_Atomic previous_handler)(int signal, siginfo_t *info, void *context);
static int (*read_clock)(clockid_t clock, struct timespec *now);

#ifdef __x86_64__

enum { SP = 7, PC = 16, SA_RESTORER_FLAG = 0x04000000 };

/* Unwinders know a signal frame by these two instructions, if no function's CFI covers them. */
__attribute__((visibility("hidden"))) void return_from_signal(void);
__asm__(".pushsection .text\n"
        "nop\n"
        "return_from_signal: movq $15, %rax\n"
        "syscall\n"
        ".popsection");

long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static void copy_registers(const mcontext_t *context, uint64_t *regs)
{
    static const uint8_t in_dwarf_order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                             REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                             REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (size_t i = 0; i < sizeof in_dwarf_order; i++)
        regs[i] = (uint64_t)context->gregs[in_dwarf_order[i]];
}

#else

enum { SP = 31, PC = 32, SA_RESTORER_FLAG = 0 };
#define return_from_signal NULL

long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                     x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

static void copy_registers(const mcontext_t *context, uint64_t *regs)
{
    for (size_t i = 0; i < SP; i++)
        regs[i] = ((const volatile mcontext_t *)context)->regs[i];
    regs[SP] = context->sp;
    regs[PC] = context->pc;
}

#endif

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void *in_ring(uint64_t position)
{
    return (char *)timer_status.ring + (position & (launch.settings[TIMER_RING_SIZE] - 1));
}

static size_t room_before_end(uint64_t position)
{
    return launch.settings[TIMER_RING_SIZE] - (position & (launch.settings[TIMER_RING_SIZE] - 1));
}

/* The volatile keeps the compiler from calling memcpy(). */
static void copy_words(uint64_t position, const void *from, size_t size)
{
    typedef uint64_t __attribute__((may_alias, aligned(1))) word;
    for (const volatile word *source = from; size;) {
        size_t part = smaller(size, room_before_end(position));
        for (word *to = in_ring(position), *end = to + part / sizeof *to; to < end;)
            *to++ = *source++;
        position += part;
        size -= part;
    }
}

/* The kernel stops at the first page that cannot be read, where we would crash. */
static size_t copy_through_kernel(pid_t tid, uint64_t position, uintptr_t from, size_t size)
{
    size_t first = smaller(size, room_before_end(position));
    struct iovec to[] = {{in_ring(position), first}, {in_ring(0), size - first}};
    struct iovec source = {(void *)from, size};
    long copied = raw_syscall(SYS_process_vm_readv, tid, (long)to, 2, (long)&source, 1, 0);
    return copied > 0 ? (size_t)copied : 0;
}

static void take_sample(struct sampled_thread *thread, int overruns, const ucontext_t *context)
{
    struct timer_sample sample;
    struct timespec now;
    copy_registers(&context->uc_mcontext, sample.regs);
    uintptr_t sp = sample.regs[SP];
    bool is_own_stack = sp >= thread->stack_bottom && sp < thread->stack_top;
    size_t size = smaller(is_own_stack ? thread->stack_top - sp : LONGEST_FOREIGN_STACK,
                          launch.settings[TIMER_STACK_SIZE]) &
                  ~(size_t)7;
    sample.frames_size = python_read(&thread->python, sample.regs[PC]);
    read_clock((clockid_t)launch.settings[TIMER_CLOCK], &now);
    sample.time_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    sample.tid = thread->tid;
    sample.periods = (uint32_t)overruns + 1;
    sample.size = (uint32_t)(sizeof sample + sample.frames_size + size);
    sample.position =
        atomic_fetch_add(&timer_status.head, (uint64_t)sample.size << TIMER_WRITER_BITS) >>
        TIMER_WRITER_BITS;
    uint64_t stack_at = sample.position + sizeof sample + sample.frames_size;
    copy_words(sample.position + sizeof sample, &thread->python.read, sample.frames_size);
    if (is_own_stack)
        copy_words(stack_at, (const void *)sp, size);
    else
        size = copy_through_kernel(thread->tid, stack_at, sp, size);
    sample.stack_size = (uint32_t)size;
    copy_words(sample.position, &sample, sizeof sample);
    timer_status.periods += sample.periods;
}

#define SIGNAL_COUNT 64
#define IGNORED_BY_DEFAULT \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))
#define NEVER_BLOCKED (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

/* The signals that the program has said it is about to handle, or has handled since. */
static _Atomic uint64_t announced;

/* The signals to block during a sample, so that none of the program's handlers runs on top of ours.
 * Those of `candidates` that it ignores are left out: the kernel drops such a signal only if it is
 * not blocked, and otherwise wakes another thread for it, whose wait can fail with EINTR. */
static uint64_t mask_without_ignored(uint64_t candidates)
{
    uint64_t mask = ~NEVER_BLOCKED;
    candidates &= mask & ~announced & ~SIGNAL_BIT(TIMER_SIGNAL);
    for (; candidates; candidates &= candidates - 1) {
        int signal = __builtin_ctzll(candidates) + 1;
        struct kernel_sigaction theirs = {0};
        if (RAW(SYS_rt_sigaction, signal, NULL, &theirs, sizeof mask) < 0)
            continue;
        if ((uintptr_t)theirs.handler == (uintptr_t)SIG_IGN ||
            ((uintptr_t)theirs.handler == (uintptr_t)SIG_DFL &&
             SIGNAL_BIT(signal) & IGNORED_BY_DEFAULT))
            mask &= ~SIGNAL_BIT(signal);
    }
    return mask;
}

static void handle(int signal, siginfo_t *info, void *context);

/* Looks again at the signals that are not blocked, and at `others`. */
static void update_mask(uint64_t others)
{
    struct kernel_sigaction ours = {0}, replaced = {0};
    if (RAW(SYS_rt_sigaction, TIMER_SIGNAL, NULL, &ours, sizeof ours.mask) < 0 ||
        ours.handler != handle)
        return;
    uint64_t mask = mask_without_ignored(~ours.mask | others);
    if (mask == ours.mask)
        return;
    ours.mask = mask;
    /* Another thread may just have taken the signal. */
    if (RAW(SYS_rt_sigaction, TIMER_SIGNAL, &ours, &replaced, sizeof mask) == 0 &&
        replaced.handler != handle)
        RAW(SYS_rt_sigaction, TIMER_SIGNAL, &replaced, NULL, sizeof mask);
}

void handler_expect(int signal, bool is_handled)
{
    if (signal < 1 || signal > SIGNAL_COUNT)
        return;
    if (!is_handled)
        announced &= ~SIGNAL_BIT(signal);
    else if (!(atomic_fetch_or(&announced, SIGNAL_BIT(signal)) & SIGNAL_BIT(signal)) &&
             timer_status.ring && !timer_status.process_obstacle)
        update_mask(0);
}

static void handle(int signal, siginfo_t *info, void *context)
{
    static _Atomic unsigned turn;
    void (*previous)(int, siginfo_t *, void *) = previous_handler;
    if (info->si_code == SI_TIMER) {
        /* It counts as a writer first, so that the ring is not unmapped after the test. */
        timer_status.head++;
        if (!timer_status.process_obstacle)
            take_sample(info->si_value.sival_ptr, info->si_overrun, context);
        timer_status.head--;
        /* The program may have come to ignore a signal, or used a raw system call. */
        if (!timer_status.process_obstacle)
            update_mask(IGNORED_BY_DEFAULT | SIGNAL_BIT(turn++ % SIGNAL_COUNT + 1));
    } else if ((uintptr_t)previous == (uintptr_t)SIG_DFL) {
        RAW(SYS_rt_sigaction, signal, &(struct kernel_sigaction){0}, NULL, sizeof(uint64_t));
        RAW(SYS_tkill, RAW(SYS_gettid, 0, 0, 0, 0), signal, 0, 0);
    } else if ((uintptr_t)previous != (uintptr_t)SIG_IGN) {
        previous(signal, info, context);
    }
}

void handler_install(void)
{
    struct kernel_sigaction now = {0};
    if (RAW(SYS_rt_sigaction, TIMER_SIGNAL, NULL, &now, sizeof now.mask) < 0 ||
        now.handler == handle)
        return;
    struct kernel_sigaction ours = {handle, SA_SIGINFO | SA_RESTART | SA_ONSTACK | SA_RESTORER_FLAG,
                                    return_from_signal, mask_without_ignored(UINT64_MAX)};
    previous_handler = now.handler;
    RAW(SYS_rt_sigaction, TIMER_SIGNAL, &ours, NULL, sizeof ours.mask);
}

bool handler_open(void)
{
    size_t size = launch.settings[TIMER_RING_SIZE];
    void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (ring == MAP_FAILED)
        return false;
    madvise(ring, size, MADV_WIPEONFORK);
    madvise(ring, size, MADV_DONTDUMP);
    timer_status.ring = (uintptr_t)ring;
    read_clock = NEXT(clock_gettime);
    return true;
}

void handler_close(void)
{
    while (timer_status.head % (1 << TIMER_WRITER_BITS))
        RAW(SYS_nanosleep, &(struct timespec){.tv_nsec = 100000}, NULL, 0, 0);
    RAW(SYS_munmap, timer_status.ring, launch.settings[TIMER_RING_SIZE], 0, 0);
}
