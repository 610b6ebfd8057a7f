/* For aarch64. Stops itself in various places and prints its registers and stack for replay_stacks,
 * each followed by "backtrace LABEL" and what glibc's backtrace() gives. -DWITH_CFI describes the
 * assembly, so that backtrace() gets through it, and moves no code. */
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#include "workload.h"

#define BRK 0xd4200000
#define STOP(name) (label = name, ({ __asm__ volatile("brk 0" ::: "memory"); }))

#ifdef WITH_CFI
#define CFI(text) text "\n"
#else
#define CFI(text)
#endif
#define BEGIN(name) ".globl " name "\n.type " name ", %function\n" name ":\n" CFI(".cfi_startproc")
#define END(name) CFI(".cfi_endproc") ".size " name ", . - " name "\n"

/* clang-format off */
__asm__(".text\n"
        BEGIN("bridge") /* Calls its argument, with locals above its frame record. */
        "stp x29, x30, [sp, -160]!\n"
        CFI(".cfi_def_cfa_offset 160; .cfi_offset 29, -160; .cfi_offset 30, -152")
        "mov x29, sp\n blr x0\n ldp x29, x30, [sp], 160\n"
        CFI(".cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30")
        "ret\n" END("bridge")
        BEGIN("bare_leaf") "brk 0\n ret\n" END("bare_leaf")
        BEGIN("to_plt") "b getppid\n" END("to_plt"));
/* clang-format on */
void bridge(void (*function)(void)), bare_leaf(void), to_plt(void);

static const char *volatile label;
static __thread const uint8_t *stack_top;
static uint32_t *patched, original;
static volatile int ticks;

static int print_module(struct dl_phdr_info *info, size_t size, void *program)
{
    /* The emulator's -L changes what a path means; the descriptor tells. */
    char link[40], path[4096] = "-";
    int fd = open(*info->dlpi_name ? info->dlpi_name : program, O_RDONLY);
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    (void)!readlink(link, path, sizeof path - 1);
    for (const ElfW(Phdr) *load = info->dlpi_phdr; load < info->dlpi_phdr + info->dlpi_phnum;
         load++)
        if (load->p_type == PT_LOAD && load->p_flags & PF_X)
            printf("module %lx %lx %lx %s\n", info->dlpi_addr + load->p_vaddr,
                   info->dlpi_addr + load->p_vaddr + load->p_memsz, info->dlpi_addr, path);
    return 0;
}

static void print_stack(const mcontext_t *context, const char *suffix, void **pcs, int count)
{
    printf("stack 1ffffffff");
    for (int reg = 0; reg < 31; reg++)
        printf(" %llx", context->regs[reg]);
    printf(" %llx %llx ", context->sp, context->pc);
    for (const uint8_t *at = (const uint8_t *)context->sp; at < stack_top; at++) {
        putchar_unlocked("0123456789abcdef"[*at >> 4]);
        putchar_unlocked("0123456789abcdef"[*at & 15]);
    }
    printf("\nbacktrace %s%s", label, suffix);
    for (int i = 0; i < count; i++)
        printf(" %lx", (uintptr_t)pcs[i]);
    putchar('\n');
}

/* The first two of the backtrace are this function and the trampoline. */
static void on_signal(int number, siginfo_t *info, void *argument)
{
    mcontext_t *context = &((ucontext_t *)argument)->uc_mcontext;
    void *pcs[64];
    int count = backtrace(pcs, 64);
    if (number == SIGALRM) {
        if (ticks++ < 100)
            print_stack(context, "", pcs + 2, count - 2);
        return;
    }
    print_stack(context, "", pcs + 2, count - 2);
    ucontext_t here;
    getcontext(&here);
    pcs[0] = (void *)here.uc_mcontext.pc;
    printf("module %lx %lx 0 -\n", (uintptr_t)pcs[1], (uintptr_t)pcs[1] + 8);
    print_stack(&here.uc_mcontext, "-from-handler", pcs, count);
    if (context->pc == (uintptr_t)patched) {
        *patched = original;
        __builtin___clear_cache(patched, patched + 1);
    } else {
        context->pc += 4;
    }
}

FRAME void leaf(void)
{
    STOP("leaf");
}

FRAME void under_bridge(void)
{
    STOP("bridge");
}

FRAME void with_alloca(int size)
{
    volatile char *room = __builtin_alloca(size);
    room[0] = 0;
    STOP("alloca");
    sched_yield();
}

/* Like a system call's wrapper that can be cancelled: it has saved its return address. */
FRAME void saver(void)
{
    sched_yield();
    STOP("saver");
    sched_yield();
}

static int compare(const void *a, const void *b)
{
    STOP("through-libc");
    return 0;
}

FRAME void in_plt(void)
{
    uint32_t *jump = (uint32_t *)to_plt;
    patched = jump + ((int32_t)(*jump << 6) >> 6);
    mprotect((void *)((uintptr_t)patched & -getpagesize()), getpagesize(),
             PROT_READ | PROT_WRITE | PROT_EXEC);
    original = *patched;
    *patched = BRK;
    __builtin___clear_cache(patched, patched + 1);
    label = "plt";
    getppid();
}

static int by_text(const void *a, const void *b)
{
    char first[40], second[40];
    snprintf(first, sizeof first, "%g", *(const double *)a);
    snprintf(second, sizeof second, "%g", *(const double *)b);
    return first[0] - second[0];
}

FRAME void anywhere(void)
{
    label = "anywhere";
    while (ticks < 100) {
        int before = ticks;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300}, NULL);
        while (ticks == before)
            qsort((double[]){3.5, 1e9, 0.25, 7}, 4, sizeof(double), by_text);
    }
}

FRAME void scenes(void)
{
    leaf();
    saver();
    with_alloca(100);
    qsort((int[]){1, 2}, 2, sizeof(int), compare);
    bridge(under_bridge);
    label = "bare-leaf";
    bare_leaf();
    in_plt();
    anywhere();
}

static void *thread(void *unused)
{
    stack_top = (const uint8_t *)pthread_self();
    STOP("thread");
    return NULL;
}

int main(int argc, char **argv)
{
    stack_top = (const uint8_t *)argv;
    backtrace((void *[1]){0}, 1); /* Its first call loads a library. */
    dl_iterate_phdr(print_module, argv[0]);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigaction(SIGTRAP, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    scenes();
    pthread_t other;
    pthread_create(&other, NULL, thread, NULL);
    pthread_join(other, NULL);
    return 0;
}
