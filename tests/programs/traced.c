/* traced SCENARIO [NUMBER]: does one of the things that a call tracer can break, and prints what
 * came of it. Nothing that it prints differs from run to run. It is built with tail calls. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "workload.h"

/* Keeps the call before it from being a tail call. */
#define NO_TAIL() __asm__ volatile("")

static long number;
static char *program;
static volatile long sink;

FRAME void leaf(void)
{
    sink++;
}

FRAME long fib(long n)
{
    long result = n < 2 ? n : fib(n - 1) + fib(n - 2);
    __asm__ volatile("" : "+r"(result));
    return result;
}

FRAME long choose(long n)
{
    switch (n % 8) {
    case 0:
        return fib(3);
    case 1:
        leaf();
        /* fall through */
    case 2:
        return n * 3;
    case 3:
        return 0;
    case 4:
        return fib(n % 5) + 1;
    case 6:
        sink += n;
        return -n;
    default:
        return n ^ sink;
    }
}

__attribute__((cold)) FRAME void complain(void)
{
    sink--;
}

/* The compiler moves the rare branch, with a return of its own, to a fragment. */
FRAME long mostly_hot(long n)
{
    if (n % 10 == 0) {
        complain();
        return choose(n) + sink;
    }
    return choose(n + 1) * 2;
}

FRAME long interpret(const unsigned char *code)
{
    static const void *const labels[] = {&&stop, &&add, &&twice};
    long value = 0;
    goto *labels[*code++];
add:
    value += mostly_hot(value);
    goto *labels[*code++];
twice:
    value = value * 2 % 1000 + 1000;
    goto *labels[*code++];
stop:
    return value;
}

FRAME void work(void)
{
    long sum = fib(10);
    for (long i = 0; i < number; i++)
        sum += mostly_hot(i) + interpret((const unsigned char *)"\2\1\2\2\1");
    TELL("%ld", sum);
}

FRAME int fail(void)
{
    errno = EXDEV;
    return -1;
}

FRAME void *check_errno(void *unused)
{
    errno = ENOTTY;
    leaf();
    int before = errno, result = fail();
    TELL("%d %d %d", before, result, errno);
    return unused;
}

static void in_thread(void *(*function)(void *))
{
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, &result);
    TELL("joined %ld", (long)result);
}

FRAME void keep_errno(void)
{
    in_thread(check_errno);
}

static jmp_buf landing;

FRAME void fall(int levels)
{
    if (levels == 1)
        longjmp(landing, 1);
    if (levels)
        fall(levels - 1);
    NO_TAIL();
}

FRAME int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

FRAME void jump(void)
{
    static long jumps;
    setjmp(landing);
    if (jumps++ < number)
        fall(5);
    /* This callback lies deeper in the stack than the calls that were left. */
    qsort((int[]){2, 1}, 2, sizeof(int), compare);
    TELL("%ld", jumps);
}

FRAME void handle(int signal)
{
    sink = signal;
    leaf();
    NO_TAIL();
}

FRAME void interrupted(void)
{
    raise(SIGUSR1);
    fib(1);
    NO_TAIL();
}

FRAME void above_handler(void)
{
    interrupted();
    NO_TAIL();
}

/* With a number, the handler's stack lies above the calls that it interrupts. */
FRAME void signals(void)
{
    char room[65536];
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = handle, .sa_flags = number ? SA_ONSTACK : 0}, NULL);
    above_handler();
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    TELL("%ld", sink);
}

static ucontext_t scheduler, contexts[2];

FRAME void yield(int which)
{
    swapcontext(&contexts[which], &scheduler);
    leaf();
    NO_TAIL();
}

FRAME void coroutine(int which)
{
    for (int i = 0; i < 3; i++) {
        TELL("%d: %d", which, i);
        yield(which);
    }
}

FRAME void step(int which)
{
    swapcontext(&scheduler, &contexts[which]);
    fib(1);
    NO_TAIL();
}

/* One coroutine's stack lies below the scheduler's, and the other's above. */
FRAME void coroutines(void)
{
    static char low[65536];
    char high[65536];
    for (int i = 0; i < 2; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = i ? high : low, .ss_size = sizeof low};
        contexts[i].uc_link = &scheduler;
        makecontext(&contexts[i], (void (*)(void))coroutine, 1, i);
    }
    for (int i = 0; i < 8; i++)
        step(i % 2);
}

FRAME long odd(long n);

FRAME long even(long n)
{
    return n ? odd(n - 1) : 1;
}

FRAME long odd(long n)
{
    static long (*volatile pointer)(long) = even;
    return n ? pointer(n - 1) : 0;
}

FRAME int to_library(const char *text)
{
    return atoi(text) ? puts(text) : 0;
}

FRAME void tail_calls(void)
{
    TELL("%ld", even(number));
    to_library("1");
    leaf();
    NO_TAIL();
}

FRAME void in_child(void)
{
    fib(3);
    NO_TAIL();
}

static void await(pid_t child)
{
    int status;
    waitpid(child, &status, 0);
    TELL("status %d", status);
}

FRAME void children(void)
{
    char *again[] = {program, "work", "0", NULL};
    pid_t child = fork();
    if (!child) {
        in_child();
        _exit(3);
    }
    await(child);
    if (!(child = vfork())) {
        execv(program, again);
        _exit(4);
    }
    await(child);
    posix_spawn(&child, program, NULL, NULL, again, environ);
    await(child);
    leaf();
    execv(program, again);
    NO_TAIL();
}

FRAME void clean_up(void *what)
{
    TELL("cleaned up after %s", (char *)what);
}

FRAME void end_thread(void)
{
    pthread_exit((void *)7);
}

FRAME void be_cancelled(void)
{
    pthread_cancel(pthread_self());
    pause();
    NO_TAIL();
}

FRAME void *exiting(void *unused)
{
    pthread_cleanup_push(clean_up, "exit");
    end_thread();
    pthread_cleanup_pop(0);
    return unused;
}

FRAME void *cancelled(void *unused)
{
    static pthread_key_t key;
    pthread_key_create(&key, clean_up);
    pthread_setspecific(key, "the thread");
    pthread_cleanup_push(clean_up, "cancellation");
    be_cancelled();
    pthread_cleanup_pop(0);
    return unused;
}

FRAME void thread_ends(void)
{
    in_thread(exiting);
    in_thread(cancelled);
}

FRAME void *brief(void *unused)
{
    fib(2);
    return unused;
}

FRAME void threads(void)
{
    for (long i = 0; i < number; i++)
        in_thread(brief);
}

FRAME void print_backtrace(int levels)
{
    void *frames[16];
    Dl_info where;
    if (levels)
        print_backtrace(levels - 1);
    NO_TAIL();
    for (int i = 0, count = levels ? 0 : backtrace(frames, 16); i < count; i++)
        if (dladdr(frames[i], &where))
            TELL("%s+%tx", basename(where.dli_fname), (char *)frames[i] - (char *)where.dli_fbase);
}

FRAME void backtraces(void)
{
    print_backtrace(3);
    NO_TAIL();
}

FRAME long descend(long levels)
{
    long result = levels ? descend(levels - 1) : 0;
    __asm__ volatile("" : "+r"(result));
    return result + 1;
}

FRAME void deep(void)
{
    TELL("%ld", descend(number));
    leaf();
    NO_TAIL();
}

FRAME void churn(long calls)
{
    while (calls--)
        leaf();
}

FRAME void long_step(void)
{
    churn(number);
    nap(0.003);
    NO_TAIL();
}

/* Two calls with many short ones inside, and a wait for the test before the end. */
FRAME void busy(void)
{
    long_step();
    long_step();
    await_go();
}

FRAME void spin_in_calls(void)
{
    FOR_CPU_SECONDS((double)number / 1000)
    {
        sink += fib(12) + mostly_hot(sink & 0xff);
    }
}

static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    {"work", work},
    {"errno", keep_errno},
    {"longjmp", jump},
    {"signals", signals},
    {"coroutines", coroutines},
    {"tail_calls", tail_calls},
    {"children", children},
    {"thread_ends", thread_ends},
    {"threads", threads},
    {"backtrace", backtraces},
    {"deep", deep},
    {"busy", busy},
    {"spin", spin_in_calls},
};

int main(int argc, char **argv)
{
    program = argv[0];
    number = argc > 2 ? atol(argv[2]) : 0;
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            scenarios[i].run();
    return 0;
}
