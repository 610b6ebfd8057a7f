/* Uses <rearview/trace.h> in the way that its first argument names. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <rearview/trace.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "workload.h"

static char **operands;

static double number(int index)
{
    return atof(operands[index]);
}

static void tour(void)
{
    REARVIEW_END(); /* Of nothing. */
    REARVIEW_ZONE("outer");
    for (int i = 0; i < 3; i++) {
        char name[20];
        snprintf(name, sizeof name, "job %d", i);
        REARVIEW_ZONE_TEXT(name);
        REARVIEW_COUNTER("level", i - 0.5);
        REARVIEW_BEGIN("inner");
        REARVIEW_END();
        REARVIEW_FRAME_END();
    }
    struct rearview_arg args[] = {{"size", REARVIEW_ARG_UNSIGNED, {.u = UINT64_MAX}},
                                  {"offset", REARVIEW_ARG_SIGNED, {.i = -7}},
                                  {"ratio", REARVIEW_ARG_DOUBLE, {.d = 0.25}},
                                  {"path", REARVIEW_ARG_TEXT, {.text = "caf\xc3\xa9 \"\xff"}}};
    rearview_begin_with("detailed", args, 4, rearview_new_flow());
    rearview_end();
    rearview_count_text("made", 1e9);
    REARVIEW_MARK("done");
}

static void oversized(void)
{
    static char text[5000];
    struct rearview_arg args[100];
    memset(text, 'x', sizeof text - 1);
    for (int i = 0; i < 100; i++)
        args[i] = (struct rearview_arg){text + 4998 - i, REARVIEW_ARG_TEXT, {.text = text}};
    rearview_begin_with(text, args, 100, 0);
    rearview_end();
    for (int i = 0; i < 1030; i++)
        REARVIEW_BEGIN("deep");
    for (int i = 0; i < 1030; i++)
        REARVIEW_END();
    rearview_begin_with(NULL, NULL, 0, 0);
    rearview_end();
    for (int i = 0; i < 5000; i++)
        REARVIEW_MARK("flood");
}

/* Until the given time, zones that say between which two readings of the clock they began. */
static void timed(void)
{
    await_go();
    clockid_t clock = (clockid_t)number(0);
    for (int i = 0; i < 50 || now_ns(CLOCK_MONOTONIC) < number(1); i++) {
        uint64_t before = now_ns(clock);
        REARVIEW_ZONE("timed");
        TELL("[%" PRIu64 ", %" PRIu64 "]", before, now_ns(clock));
        nap(0.002);
    }
}

/* Each byte of stdin is a step. */
static void obey(void)
{
    await_go();
    for (int step = 1, order; (order = getchar()) != EOF; step++) {
        while (order == 'w' && !rearview_is_on())
            nap(0.001);
        if (order == 'b')
            REARVIEW_BEGIN("open");
        if (order == 'e')
            REARVIEW_END();
        for (int i = 0; i < (order == 'z' ? 1 : order == 'F' ? 10000 : 0); i++) {
            REARVIEW_ZONE("brief");
        }
        for (int i = 0; order == 'N' && i < 5000; i++)
            REARVIEW_COUNTER("noise", random());
        if (order == 'f')
            REARVIEW_FRAME_END();
        if (order == 's')
            REARVIEW_SNAPSHOT();
        if (order == 'c')
            closefrom(3);
        TELL("step %d %s.", step, rearview_is_on() ? "on" : "off");
    }
}

static void crash(void)
{
    REARVIEW_ZONE("doomed");
    for (int i = 0; i < 100; i++) {
        REARVIEW_ZONE("before");
    }
    REARVIEW_MARK("last words");
    raise(SIGKILL);
}

/* Reading the clock is a system call on some machines. */
static void forbid_system_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, rules}) < 0)
        exit(1);
}

static void confined(void)
{
    for (int i = 0; i < 1000; i++) {
        REARVIEW_ZONE("confined");
        REARVIEW_ZONE_TEXT("text");
        REARVIEW_COUNTER("count", i);
        REARVIEW_FRAME_END();
        if (i == 0)
            forbid_system_calls();
    }
    syscall(SYS_exit_group, 0);
}

static void locked(void)
{
    TELL("{\"locked\": %d}", mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    REARVIEW_ZONE("locked");
}

static void *brief_thread(void *unused)
{
    REARVIEW_ZONE("thread");
    REARVIEW_FRAME_END();
    return unused;
}

static void in_destructor(void *unused)
{
    (void)unused;
    REARVIEW_ZONE("destructor");
}

static void *quitting_thread(void *unused)
{
    pthread_key_t key;
    pthread_key_create(&key, in_destructor);
    pthread_setspecific(key, &key);
    REARVIEW_BEGIN("abandoned");
    nap(0.01);
    pthread_exit(unused);
}

static void run_thread(void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, NULL);
}

static void threads(void)
{
    await_go();
    REARVIEW_MARK("first thread");
    for (int i = 0; i < 300; i++)
        run_thread(brief_thread);
    run_thread(quitting_thread);
    nap(0.1);
}

static void named(const char *who)
{
    REARVIEW_ZONE("same site");
    REARVIEW_ZONE_TEXT(who);
    TELL("{\"%s\": %d}", who, getpid());
}

static void family(void)
{
    await_go();
    REARVIEW_ZONE("around the fork");
    named("parent");
    if (fork() == 0) {
        named("child");
        REARVIEW_BEGIN("before exec");
        execl("/proc/self/exe", "zones", "heir", NULL);
    }
    wait(NULL);
}

static void heir(void)
{
    while (!rearview_is_on())
        nap(0.001);
    named("heir");
    nap(0.5);
}

static volatile sig_atomic_t handled;

static void on_signal(int signal)
{
    (void)signal;
    REARVIEW_ZONE("handler");
    handled++;
}

static void signals(void)
{
    long loops = 0;
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    errno = EDOM;
    for (; handled < 100 && loops < 60000; loops++) {
        REARVIEW_ZONE("loop");
    }
    signal(SIGALRM, SIG_IGN);
    TELL("{\"handler\": %d, \"loop\": %ld, \"errno\": %d}", handled, loops, errno);
}

FRAME static void request(double seconds)
{
    REARVIEW_ZONE("request");
    REARVIEW_ZONE("request");
    nap(seconds);
}

/* Quick requests, which take far longer than the slow one in all, and then that. */
static void slow(void)
{
    uint64_t began = now_ns(CLOCK_MONOTONIC), runner_up = 0;
    for (int i = 0; i < number(0); i++) {
        request(0.001);
        REARVIEW_FRAME_END();
        uint64_t before = began;
        began = now_ns(CLOCK_MONOTONIC);
        runner_up = began - before > runner_up ? began - before : runner_up;
    }
    REARVIEW_FRAME_END();
    request(number(1));
    REARVIEW_FRAME_END();
    TELL("{\"began\": %" PRIu64 ", \"ended\": %" PRIu64 ", \"runner_up\": %" PRIu64 "}", began,
         now_ns(CLOCK_MONOTONIC), runner_up);
    nap(number(2));
}

static uint64_t random_word(void)
{
    uint64_t word = (uint64_t)random() << 33 ^ (uint64_t)random() << 11 ^ (uint64_t)random();
    return random() % 2 ? word >> random() % 64 : (uint64_t)(random() % 12) << random() % 32;
}

static void *busy_thread(void *unused)
{
    for (;;) {
        for (int i = 0; i < 5; i++)
            tour();
        nap(0.001);
    }
    return unused;
}

/* Where that offset of the shared memory is mapped. */
static char *shared_memory_at(size_t offset)
{
    char line[512];
    size_t start = 0, end = 0, from = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (offset - from >= end - start && fgets(line, sizeof line, maps))
        if (strstr(line, "rearview-trace"))
            sscanf(line, "%zx-%zx %*s %zx", &start, &end, &from);
    fclose(maps);
    return (char *)start + (offset - from);
}

/* Writes over each part of the shared memory in turn, while other threads use it. */
static void scribble(void)
{
    const struct {
        size_t offset, size;
    } parts[] = {{2 << 20, 1 << 16}, {1 << 20, 64}, {8192, 192 * 4}, {8, 256}, {8192, 192 * 4096}};
    srandom((unsigned)number(0));
    tour();
    for (int round = 0; round < 100; round++) {
        pthread_t thread;
        if (round % 20 == 0)
            pthread_create(&thread, NULL, busy_thread, NULL);
        size_t part = (size_t)round / 20, words = parts[part].size / 4;
        char *start = shared_memory_at(parts[part].offset);
        for (size_t i = 0; i < words / 8; i++) {
            uint64_t word = random_word();
            memcpy(start + (size_t)random() % words * 4, &word, 4);
        }
        nap(0.003);
    }
    int truncated = 0;
    for (int fd = 3; fd < 200; fd++)
        truncated += ftruncate(fd, 0) == 0;
    TELL("{\"truncated\": %d}", truncated);
}

int main(int argc, char **argv)
{
#define MODE(name)  \
    {               \
#name, name \
    }
    const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {MODE(tour),     MODE(oversized), MODE(timed),  MODE(obey), MODE(crash),
                 MODE(confined), MODE(threads),   MODE(family), MODE(heir), MODE(signals),
                 MODE(slow),     MODE(scribble),  MODE(locked)};
    operands = argv + 2;
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            return modes[i].run(), 0;
    return 2;
}
