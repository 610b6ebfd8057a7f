/* restricted MODE: a program that restricts itself or takes many rings. With -DZONES it has
 * tracepoints, and otherwise it is for --calls. */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

#ifdef ZONES
#include <rearview/trace.h>
#else
#define REARVIEW_ZONE(name)
#define REARVIEW_COUNTER(name, value)
#endif

#define STEP(name)                            \
    FRAME void name(void)                     \
    {                                         \
        REARVIEW_ZONE(#name);                 \
        __asm__ volatile(".fill 8, 1, 0x90"); \
    }
STEP(before)
STEP(during)
STEP(after)

static void *step_in_thread(void *step)
{
    ((void (*)(void))step)();
    return NULL;
}

static void in_thread(void (*step)(void))
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    if (pthread_create(&thread, &small, step_in_thread, step) != 0)
        exit(1);
    pthread_join(thread, NULL);
}

/* In KiB, from a file of /proc. `mapping` picks the entries of smaps. */
static long sum_field(const char *path, const char *field, const char *mapping)
{
    char line[512];
    long sum = 0;
    bool is_wanted = !mapping;
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file)) {
        if (mapping && strchr(line, '-') && strchr(line, '-') < strchr(line, ' '))
            is_wanted = strstr(line, mapping);
        if (is_wanted && strncmp(line, field, strlen(field)) == 0)
            sum += atol(line + strlen(field));
    }
    fclose(file);
    return sum;
}

/* It then takes all but 1 MiB of what it may lock, and at last more than that. */
static void lock(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    before();
    int result = mlockall(MCL_CURRENT | MCL_FUTURE);
    long locked = sum_field("/proc/self/smaps", "Locked:", "[stack]");
    in_thread(during);
    size_t rest = limit.rlim_cur - (sum_field("/proc/self/status", "VmLck:", NULL) << 10);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    bool fits = mmap(NULL, 4 << 20, PROT_READ, flags, -1, 0) != MAP_FAILED;
    bool overflows = mmap(NULL, rest, PROT_READ, flags, -1, 0) == MAP_FAILED;
    munlockall();
    mmap(NULL, limit.rlim_cur, PROT_READ, flags, -1, 0);
    after();
    TELL("{\"result\": %d, \"locked\": %d, \"fits\": %d, \"overflows\": %d, \"too_large\": %d}",
         result, locked > 0, fits, overflows, mlockall(MCL_CURRENT));
}

static void lock_only(void)
{
    TELL("{\"result\": %d}", mlockall(MCL_CURRENT));
}

static void no_counter(void)
{
    before();
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    during();
    in_thread(during);
    prctl(PR_SET_TSC, PR_TSC_ENABLE);
    after();
    TELL("done");
}

static void strict(void)
{
    before();
#ifdef ZONES
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
#else
    syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, NULL);
#endif
    during();
    syscall(SYS_exit, write(STDOUT_FILENO, "done\n", 5) != 5);
}

static void threads(void)
{
    await_go();
    for (int i = 0; i < 600; i++)
        in_thread(during);
    TELL("done");
}

/* Each of 24 workers goes round its ring, and tells how much of it is in memory while all live. */
static void workers(void)
{
    int done[2], go[2];
    char byte;
    if (pipe(done) < 0 || pipe(go) < 0)
        exit(1);
    for (int i = 0; i < 24; i++) {
        if (fork())
            continue;
        close(go[1]);
        for (int k = 0; k < 30000; k++)
            during();
        close(done[1]);
        (void)!read(go[0], &byte, 1);
        TELL("KiB %ld", sum_field("/proc/self/smaps", "Rss:", "rearview-trace"));
        _exit(0);
    }
    close(done[1]);
    (void)!read(done[0], &byte, 1);
    await_go();
    close(go[1]);
    while (wait(NULL) > 0)
        continue;
}

static void from_memfd(void)
{
    int fd = memfd_create("payload", MFD_CLOEXEC);
    sendfile(fd, open("/proc/self/exe", O_RDONLY), NULL, 1 << 26);
    fexecve(fd, (char *[]){"payload", "plain", NULL}, environ);
}

static void old_counter(void)
{
    REARVIEW_COUNTER("level", 7);
    await_go();
}

static void query(void)
{
#ifdef ZONES
    struct rearview_arg args[] = {{"sql", REARVIEW_ARG_TEXT, {.text = "SELECT 1"}},
                                  {"rows", REARVIEW_ARG_SIGNED, {.i = -7}}};
    rearview_begin_with("query", args, 2, 0);
    nap(0.002);
    rearview_end();
#endif
}

static void plain(void)
{
    after();
}

int main(int argc, char **argv)
{
#define MODE(name)                            \
    if (argc == 2 && !strcmp(argv[1], #name)) \
    return name(), 0
    MODE(lock);
    MODE(lock_only);
    MODE(no_counter);
    MODE(strict);
    MODE(threads);
    MODE(workers);
    MODE(from_memfd);
    MODE(old_counter);
    MODE(query);
    MODE(plain);
    return 2;
}
