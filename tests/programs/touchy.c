/* touchy MODE [COMMAND...]: does what a sampler inside a program could spoil, while it uses CPU
 * time in busy(). It prints what it saw, which must not depend on whether it is recorded. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "workload.h"

#define BUSY_SECONDS 0.06
#define PAGE ((size_t)getpagesize())

FRAME void busy(void)
{
    spin(BUSY_SECONDS);
}

FRAME void *in_thread(void *unused)
{
    busy();
    return unused;
}

static void *drain(void *pipe)
{
    static char bytes[65536];
    while (read(*(int *)pipe, bytes, sizeof bytes) > 0)
        continue;
    return NULL;
}

/* Each of these returns early if a signal is raised while it runs. */
static void transfers(void)
{
    static char bytes[1 << 20];
    int pair[2], zero = open("/dev/zero", O_RDONLY), epoll = epoll_create1(0), spoilt = 0;
    long uring = syscall(SYS_io_uring_setup, 8, &(struct io_uring_params){0});
    pthread_t thread;
    (void)!pipe(pair);
    pthread_create(&thread, NULL, drain, pair);
    FOR_CPU_SECONDS(BUSY_SECONDS)
    {
        spoilt += getrandom(bytes, sizeof bytes, 0) != sizeof bytes;
        spoilt += read(zero, bytes, sizeof bytes) != sizeof bytes;
        spoilt += write(pair[1], bytes, sizeof bytes) != sizeof bytes;
        spoilt += epoll_wait(epoll, &(struct epoll_event){0}, 1, 1) < 0;
    }
    FOR_CPU_SECONDS(uring < 0 ? 0 : BUSY_SECONDS)
    {
        struct io_uring_getevents_arg wait = {.ts = (uintptr_t) & (struct timespec){0, 1000}};
        spoilt += syscall(SYS_io_uring_enter, uring, 0, 1,
                          IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &wait, sizeof wait) < 0 &&
                  errno == EINTR;
    }
    TELL("{\"spoilt\": %d}", spoilt);
    busy();
}

static volatile sig_atomic_t handled;

static void count(int signal)
{
    handled += signal > 0;
}

static void *waits_for_ever(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void signals(void)
{
    int changed = 0;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction before = {0};
        sigaction(number, &(struct sigaction){.sa_handler = count}, &before);
        changed += before.sa_handler != SIG_DFL && before.sa_handler != SIG_IGN;
    }
    spin(0.02);
    sigset_t all, pending;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    int fd = signalfd(-1, &all, SFD_NONBLOCK);
    pthread_t thread;
    pthread_create(&thread, NULL, waits_for_ever, NULL);
    int set_user = setuid(getuid()); /* glibc signals every thread, and waits for them. */
    pthread_cancel(thread);
    pthread_join(thread, NULL);
    busy();
    sigpending(&pending);
    struct signalfd_siginfo info;
    TELL("{\"changed\": %d, \"handled\": %d, \"none_pending\": %d, \"read\": %zd, \"waited\": %d, "
         "\"set_user\": %d}",
         changed, handled, sigisemptyset(&pending), read(fd, &info, sizeof info),
         sigtimedwait(&all, NULL, &(struct timespec){0}), set_user);
}

/* There is an unreadable page below it, and one above. */
static stack_t guarded_stack(size_t size)
{
    size_t pages = (size + PAGE - 1) / PAGE * PAGE;
    char *area = mmap(NULL, pages + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(area + PAGE, pages, PROT_READ | PROT_WRITE);
    return (stack_t){.ss_sp = area + PAGE, .ss_size = size};
}

static void fibre(void)
{
    ucontext_t home, away;
    spin(0.001); /* The loader needs much more stack to bind a function. */
    getcontext(&away);
    away.uc_stack = guarded_stack(768);
    away.uc_link = &home;
    makecontext(&away, busy, 0);
    swapcontext(&home, &away);
}

static void busy_handler(int signal)
{
    busy();
    handled += signal > 0;
}

/* It has room for one signal's frame, and not for two. */
static void own_signal_stack(void)
{
    stack_t stack = guarded_stack((getauxval(AT_MINSIGSTKSZ) ?: 5120) + 1024);
    spin(0.001);
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = busy_handler, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    TELL("{\"handled\": %d}", handled);
}

static void family(void)
{
    pthread_t thread;
    closefrom(3);
    pid_t child = fork();
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    if (!child) {
        busy();
        _exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    TELL("{\"child\": %d}", status);
}

#define KILL_FOR(number)                                 \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (number), 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

static void sandbox(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        KILL_FOR(SYS_rt_sigreturn),
        KILL_FOR(SYS_timer_create),
        KILL_FOR(SYS_timer_delete),
        KILL_FOR(SYS_sigaltstack),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    TELL("{\"filter\": %ld}", syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
    busy();
    family();
}

static void surroundings(void)
{
    int descriptors = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        descriptors++;
    TELL("{\"descriptors\": %d}", descriptors);
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "REARVIEW_RECORDER=", strlen("REARVIEW_RECORDER=")) != 0)
            TELL("%s", *variable);
    busy();
}

/* Fills its limit on locked memory to within 512 KiB, leaving the timer's ring out of the sum. */
static void locks_memory(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){0});
    size_t kib = 0, size = 512 << 10;
    char line[4096];
    FILE *maps = fopen("/proc/self/smaps", "r");
    while (fgets(line, sizeof line, maps))
        if (sscanf(line, "Size: %zu", &kib) != 1 && strstr(line, "VmFlags:") &&
            !strstr(line, " wf"))
            size += kib << 10;
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){size, size});
    busy();
    TELL("{\"locked\": %d}", mlockall(MCL_CURRENT | MCL_FUTURE));
    busy();
}

static void traces_its_child(void)
{
    pid_t child = fork();
    if (!child) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        busy();
        execlp("grep", "grep", "-c", "rearview-timer", "/proc/self/maps", NULL);
    }
    for (int status; waitpid(child, &status, 0) == child; ptrace(PTRACE_CONT, child, NULL, NULL))
        TELL("{\"child\": %d}", status);
}

/* From here on, only the system's own files can be read. */
static void landlock(void)
{
    struct landlock_ruleset_attr rules = {.handled_access_fs = LANDLOCK_ACCESS_FS_READ_FILE};
    long set = syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);
    struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_READ_FILE, open("/usr", O_PATH)};
    syscall(SYS_landlock_add_rule, set, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    TELL("{\"landlock\": %ld}", syscall(SYS_landlock_restrict_self, set, 0));
}

static const struct {
    const char *name;
    void (*run)(void);
} modes[] = {
    {"transfers", transfers},
    {"signals", signals},
    {"fibre", fibre},
    {"family", family},
    {"sandbox", sandbox},
    {"own_signal_stack", own_signal_stack},
    {"surroundings", surroundings},
    {"locks_memory", locks_memory},
    {"traces_its_child", traces_its_child},
    {"landlock", landlock},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            modes[i].run();
    return argc > 2 ? execvp(argv[2], argv + 2) : 0;
}
