/* Each argument names a way for control to move. It runs an int3 first, where a stepper starts. */
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <pthread.h>
#include <unistd.h>

#define FUNCTION extern "C" __attribute__((noipa))

static volatile long sink;
static jmp_buf back;
static int *volatile nowhere;

FUNCTION void leaf(long n)
{
    sink += n;
}

FUNCTION long fibonacci(long n)
{
    long value = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    sink = value;
    return value;
}

FUNCTION void recursion()
{
    sink = fibonacci(12);
}

FUNCTION void descend(int depth, void (*at_bottom)())
{
    if (depth)
        descend(depth - 1, at_bottom);
    else
        at_bottom();
    sink++;
}

/* Deeper than the 64 returns that the hardware remembers. */
FUNCTION void deep()
{
    descend(100, recursion);
    sink++;
}

extern "C" void first_tail(long), second_tail(long);
asm(".text\n"
    ".type first_tail, @function\n"
    "first_tail: inc %rdi\n jmp second_tail\n"
    ".size first_tail, . - first_tail\n"
    ".type second_tail, @function\n"
    "second_tail: test $1, %dil\n jnz leaf\n ret\n"
    ".size second_tail, . - second_tail\n");

/* Never run: a stand-in for a kernel, for a trace that is written by hand. */
asm(R"(
    .macro function name
    .type \name, @function
    \name:
    .endm
    .text
    function in_user; syscall; after_system_call: nop; interrupted: syscall; .size in_user, . - in_user
    function on_system_call; call kernel_work; after_work: sysretq; .size on_system_call, . - on_system_call
    function on_interrupt; call retpoline; after_retpoline: iretq; .size on_interrupt, . - on_interrupt
    function retpoline; call 1f; int3; 1: mov %rax, (%rsp); ret; .size retpoline, . - retpoline
    function on_sleep; call schedule; after_schedule: sysretq; .size on_sleep, . - on_sleep
    function schedule; call switch_out; before_switch: call switch_in; after_switch: ret; .size schedule, . - schedule
    function switch_out; nop; trace_stops: wrmsr; ret; .size switch_out, . - switch_out
    function switch_in; wrmsr; trace_starts: ret; .size switch_in, . - switch_in
    function stubs; nop; device_stub: iretq; .size stubs, . - stubs
    function kernel_work; nop; ret; .size kernel_work, . - kernel_work
)");

FUNCTION void tails()
{
    for (long i = 0; i < 6; i++)
        first_tail(i);
}

FUNCTION void library()
{
    timespec now;
    for (int i = 0; i < 3; i++) {
        sink += getppid();
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    }
}

FUNCTION void jump_back()
{
    longjmp(back, 1);
}

FUNCTION void jumps()
{
    for (volatile int i = 0; i < 5; i++)
        if (!setjmp(back))
            descend(3, jump_back);
    leaf(1);
    sink++;
}

FUNCTION void on_signal(int)
{
    leaf(2);
    sink++;
}

FUNCTION void on_fault(int, siginfo_t *, void *context)
{
    static int somewhere;
    static_cast<ucontext_t *>(context)->uc_mcontext.gregs[REG_RAX] = (greg_t)&somewhere;
}

FUNCTION void signals()
{
    struct sigaction action = {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, nullptr);
    signal(SIGUSR1, on_signal);
    for (int i = 0; i < 3; i++) {
        raise(SIGUSR1);
        int *pointer = nowhere;
        asm volatile("movl $1, (%0)" : "+a"(pointer) : : "memory");
    }
}

FUNCTION void throw_one()
{
    throw 1;
}

FUNCTION void exceptions()
{
    try {
        descend(1, throw_one);
    } catch (int) {
        leaf(3);
    }
    sink++;
}

FUNCTION void *work(void *depth)
{
    descend((int)(long)depth, recursion);
    return nullptr;
}

FUNCTION void threads()
{
    pthread_t ids[2];
    for (long i = 0; i < 2; i++)
        pthread_create(&ids[i], nullptr, work, (void *)(i + 1));
    recursion();
    for (pthread_t id : ids)
        pthread_join(id, nullptr);
}

/* What an application does: direct and indirect calls of small functions, and the C library's. */
FUNCTION int compare(const void *a, const void *b)
{
    leaf(1);
    return *(const int *)a - *(const int *)b;
}

FUNCTION void sorting()
{
    int numbers[100];
    srand(1);
    for (int &number : numbers)
        number = rand() % 1000;
    qsort(numbers, 100, sizeof *numbers, compare);
    sink += fibonacci(8);
}

static const struct {
    const char *name;
    void (*run)();
} ways[] = {{"recursion", recursion},   {"deep", deep},       {"tails", tails},
            {"library", library},       {"jumps", jumps},     {"signals", signals},
            {"exceptions", exceptions}, {"threads", threads}, {"sorting", sorting}};

FUNCTION void run_all(char **names)
{
    for (; *names; names++)
        for (const auto &way : ways)
            if (strcmp(way.name, *names) == 0)
                way.run();
}

FUNCTION void round_of(char **names)
{
    asm volatile("int3");
    run_all(names);
    sink++;
}

/* With "twice" first, there is a second round for a stepper to stop at. */
int main(int, char **argv)
{
    /* The first exception costs the loader far more steps than are worth taking. */
    exceptions();
    for (volatile int i = strcmp(argv[1], "twice") == 0 ? 2 : 1; i > 0; i--)
        round_of(argv + 1);
    _exit(0);
}
