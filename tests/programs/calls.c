/* calls SCENARIO SECONDS [DEED]: calls `watched` in one of the ways that --on-slow must get right,
 * and prints the longest call by its own clock. SECONDS is how long the slow part lasts.
 *
 * The thread may be preempted between reading the clock and making the call. So the call began
 * between `start` and `entered`, and ended between `leaving` and `end`. `runner_up` is the length
 * of the next longest call. */
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

enum deed { NOTHING, SPIN, SLEEP, KERNEL, YIELD, HANG, RECURSE, FITFUL, JUMP, READ };

static double slow_s;
static struct call {
    uint64_t start, entered, leaving, end;
} current, longest;
static uint64_t runner_up_ns;
static jmp_buf escape;
static volatile int depth;

/* One system call that computes for a long time, and never sleeps. */
INLINE void toil_in_kernel(double seconds)
{
    static const size_t size = 1 << 20;
    static char *pages;
    if (!pages)
        pages = mmap(NULL, size << 12, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    madvise(pages, size << 12, MADV_NOHUGEPAGE);
    /* Mapping the zero page takes no memory, and some 100 ns for each 4 KiB. */
    size_t wanted = (size_t)(seconds * 1e7) << 12;
    madvise(pages, wanted < size << 12 ? wanted : size << 12, MADV_POPULATE_READ);
}

INLINE void act(enum deed deed, double seconds)
{
    if (deed == SPIN)
        spin(seconds);
    else if (deed == SLEEP)
        nap(seconds);
    else if (deed == KERNEL)
        toil_in_kernel(seconds);
    else if (deed == HANG)
        pause();
    else if (deed == READ)
        (void)!read(STDIN_FILENO, &(char){0}, 1);
    else if (deed == JUMP)
        longjmp(escape, 1);
    for (int i = 0; deed == FITFUL && i < seconds / 0.004; i++)
        spin(0.002), nap(0.002);
    for (uint64_t until = deed == YIELD ? now_ns(CLOCK_MONOTONIC) + (uint64_t)(seconds * 1e9) : 0;
         until && now_ns(CLOCK_MONOTONIC) < until;)
        sched_yield();
}

/* Calls that do nothing stay as cheap as they can be. */
INLINE void stamp_inside(enum deed deed)
{
    if (deed == NOTHING)
        return;
    current.leaving = now_ns(CLOCK_MONOTONIC);
    current.entered = current.entered ?: current.leaving;
}

FRAME void watched(enum deed deed, double seconds)
{
    stamp_inside(deed);
    if (deed == RECURSE && depth++ < 100)
        watched(RECURSE, seconds);
    else if (deed == RECURSE && seconds > 0)
        spin(seconds);
    act(deed, seconds);
    stamp_inside(deed);
    depth = 0;
}

FRAME void sibling(enum deed deed, double seconds)
{
    stamp_inside(deed);
    act(deed, seconds);
    stamp_inside(deed);
    depth = 1;
}

#define TAIL_CALLS __attribute__((optimize("optimize-sibling-calls")))

FRAME TAIL_CALLS void watched_tail(enum deed deed, double seconds)
{
    sibling(deed, seconds);
}

FRAME void with_arguments(long a, long b, long c)
{
    depth = (int)(a + b + c);
}

FRAME void never_called(void)
{
    depth = 2;
}

INLINE void begin_timing(void)
{
    current = (struct call){.start = now_ns(CLOCK_MONOTONIC)};
}

INLINE void end_timing(void)
{
    current.end = now_ns(CLOCK_MONOTONIC);
    uint64_t length_ns = current.end - current.start, longest_ns = longest.end - longest.start;
    if (length_ns > longest_ns) {
        runner_up_ns = longest_ns;
        longest = current;
    } else if (length_ns > runner_up_ns) {
        runner_up_ns = length_ns;
    }
}

#define TIMED(call) (begin_timing(), call, end_timing())

FRAME static void direct(enum deed deed, double seconds)
{
    TIMED(watched(deed, seconds));
}

FRAME static void dispatch(void (*function)(enum deed, double), enum deed deed, double seconds)
{
    begin_timing();
    function(deed, seconds);
    if (function == watched)
        end_timing();
}

static void tell(void)
{
    TELL("{\"start\": %" PRIu64 ", \"entered\": %" PRIu64 ", \"leaving\": %" PRIu64
         ", \"end\": %" PRIu64 ", \"runner_up\": %" PRIu64 ", \"tid\": %d}",
         longest.start, longest.entered, longest.leaving, longest.end, runner_up_ns, gettid());
    longest = (struct call){0};
}

static void *rival(void *unused)
{
    for (;;)
        spin(1);
    return unused;
}

static void *in_thread(void *unused)
{
    with_arguments(11, 22, 0x123456789a);
    direct(SPIN, slow_s);
    tell();
    return unused;
}

static void hot(double seconds)
{
    FOR_CPU_SECONDS(seconds)
    {
        for (int i = 0; i < 100; i++)
            direct(NOTHING, 0);
    }
}

static void short_and_spinning(void)
{
    FOR_CPU_SECONDS(slow_s) direct(SPIN, 0.0003);
}

static void hot_around(enum deed deed)
{
    hot(0.08);
    TELL("warm");
    (void)!read(STDIN_FILENO, &(char){0}, 1);
    longest = (struct call){0};
    direct(deed, slow_s);
    struct call slow = longest;
    FOR_CPU_SECONDS(slow_s) direct(SPIN, 0.001);
    longest = slow;
}

static void short_and_sleeping(void)
{
    for (int i = 0; i < slow_s / 0.002; i++)
        direct(SLEEP, 0.002);
}

static void preempted(enum deed deed)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_create(&(pthread_t){0}, NULL, rival, NULL);
    direct(deed, slow_s);
}

static void jumps(void)
{
    for (volatile int i = 0; i < 2; i++) {
        if (!setjmp(escape))
            dispatch(watched, JUMP, 0);
        dispatch(sibling, i ? SPIN : SLEEP, slow_s);
    }
}

static void with_child(void)
{
    if (fork() == 0)
        in_thread(NULL);
    else
        wait(NULL);
    exit(0);
}

static void with_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    exit(0);
}

/* The call that returned leaves nothing to say so, as the next call is made from deeper down. */
FRAME static void deeper(enum deed deed)
{
    volatile char padding[256] = {0};
    direct(deed, slow_s + padding[0]);
}

/* Each byte on stdin asks for a call: a digit gives its length in units of SECONDS, and
 * with `r` it lasts until the next byte. */
static void on_request(void)
{
    for (char digit; read(STDIN_FILENO, &digit, 1) == 1 && digit != 'q';) {
        direct(digit == 'r' ? READ : SLEEP, slow_s * (digit - '0'));
        tell();
    }
    exit(0);
}

int main(int argc, char **argv)
{
    static const char *const deeds[] = {"nothing", "spin", "sleep",   "kernel",
                                        "yield",   "hang", "recurse", "fitful"};
    const char *scenario = argv[1];
    slow_s = atof(argv[2]);
    enum deed deed = NOTHING;
    for (size_t i = 0; argc > 3 && i < sizeof deeds / sizeof *deeds; i++)
        deed = strcmp(argv[3], deeds[i]) == 0 ? i : deed;
#define IS(name) (strcmp(scenario, name) == 0)
    if (IS("at_once")) {
        direct(deed, slow_s);
    } else if (IS("in_progress")) {
        TELL("ready");
        direct(deed, slow_s);
    } else {
        await_go();
    }
    for (int i = 0; IS("seasoned_direct") && i < 20; i++)
        direct(SLEEP, 0.001), nap(0.002);
    if (IS("direct") || IS("seasoned_direct"))
        direct(deed, slow_s);
    if (IS("tail"))
        TIMED(watched_tail(deed, slow_s));
    if (IS("pointer") || IS("seasoned_pointer")) {
        for (int i = 0; IS("seasoned_pointer") && i < 20; i++)
            dispatch(watched, SLEEP, 0.001), nap(0.002);
        dispatch(watched, deed, slow_s);
    }
    if (IS("deeper"))
        direct(NOTHING, 0), deeper(deed);
    if (IS("hot_then"))
        hot(0.08), direct(deed, slow_s), hot(0.01);
    if (IS("hot_around"))
        hot_around(deed);
    if (IS("hot"))
        hot(slow_s);
    if (IS("between"))
        for (int i = 0; i < 2; i++)
            direct(NOTHING, 0), sibling(deed, slow_s);
    if (IS("sibling"))
        for (int i = 0; i < 2; i++)
            dispatch(watched, NOTHING, 0), dispatch(sibling, deed, slow_s);
    if (IS("short"))
        (deed == SPIN ? short_and_spinning : short_and_sleeping)();
    if (IS("shallow_recursion"))
        for (int i = 0; i < slow_s / 0.01; i++)
            direct(RECURSE, 0), spin(0.01);
    if (IS("longjmp"))
        jumps();
    if (IS("hot_preempted"))
        hot(0.08), preempted(deed);
    if (IS("preempted"))
        preempted(deed);
    if (IS("twice"))
        direct(SPIN, slow_s), tell(), nap(0.02), direct(SLEEP, slow_s);
    if (IS("thread"))
        with_thread();
    if (IS("fork"))
        with_child();
    if (IS("on_request"))
        on_request();
    tell();
    return 0;
}
