/* waiters: starts a thread in each kind of wait, and leaves them there until stdin ends.
 * Each thread is named after its case. The program prints, for each, the system call and object
 * that it waits on, and the name of the thread or process on the other side, if there is just one.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "workload.h"

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), _exit(1)))

static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER, recursive, robust, inheriting, *shared;
static pthread_mutex_t condition_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER,
                        read_only = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static pthread_t holder;
static pid_t child;
static int one_writer[2], two_writers[2], served[2], loopback[2], display[2], event, epoll;
static int told[2];
static char byte;

/* They hold just what a glibc mutex and a thread that is being joined do. */
static struct {
    int padding[2], lock, count, owner, users, rest[6];
} __attribute__((aligned(8))) decoy;
static int decoy_tid;

static void tell_ready(void)
{
    CHECK(write(told[1], "", 1) == 1);
}

static void await_ready(void)
{
    CHECK(read(told[0], &byte, 1) == 1);
}

static void *hold(void *unused)
{
    prctl(PR_SET_NAME, "holder");
    pthread_mutex_t *mutexes[] = {&plain, &recursive, &recursive, &robust, &inheriting};
    for (size_t i = 0; i < sizeof mutexes / sizeof *mutexes; i++)
        pthread_mutex_lock(mutexes[i]);
    pthread_rwlock_wrlock(&written);
    pthread_rwlock_rdlock(&read_only);
    decoy.lock = 2, decoy.users = 1, decoy.owner = decoy_tid = gettid();
    tell_ready();
    pause();
    return unused;
}

static int lock_file(bool is_flock, off_t start)
{
    int fd = open(is_flock ? "flocked" : "ranges", O_RDWR | O_CREAT, 0600);
    struct flock range = {.l_type = F_WRLCK, .l_start = start, .l_len = 10};
    return is_flock ? flock(fd, LOCK_EX) : fcntl(fd, F_SETLKW, &range);
}

static void *serve(void *unused)
{
    prctl(PR_SET_NAME, "server");
    int set = epoll_create1(0);
    struct epoll_event wanted = {.events = EPOLLPRI};
    epoll_ctl(set, EPOLL_CTL_ADD, served[1], &wanted);
    tell_ready();
    epoll_wait(set, &wanted, 1, -1);
    return unused;
}

/* It keeps only the descriptors in the list, which ends with 0. */
static pid_t start_process(const char *name, const int *kept, void (*prepare)(void))
{
    pid_t pid = fork();
    if (pid) {
        await_ready();
        return pid;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prctl(PR_SET_NAME, name);
    for (int fd = 0; fd < 64; fd++) {
        bool is_kept = fd == told[1];
        for (const int *at = kept; *at; at++)
            is_kept |= *at == fd;
        if (!is_kept)
            close(fd);
    }
    prepare();
    for (;;)
        pause();
}

static void prepare_peer(void)
{
    pthread_mutex_lock(shared);
    CHECK(lock_file(true, 0) == 0 && lock_file(false, 100) == 0);
    tell_ready();
}

static void prepare_other(void)
{
    CHECK(lock_file(false, 0) == 0);
    tell_ready();
}

static void prepare_service(void)
{
    pthread_create(&(pthread_t){0}, NULL, serve, NULL);
}

static void prepare_stopped(void)
{
    tell_ready();
    raise(SIGSTOP);
}

/* Name, system call, kind, how the object ends, the other side, and the wait itself. */
#define CASES(CASE)                                                                             \
    CASE(mutex, "futex", "futex", "plain", "holder", pthread_mutex_lock(&plain))                \
    CASE(recursive, "futex", "futex", "recursive", "holder", pthread_mutex_lock(&recursive))    \
    CASE(robust, "futex", "futex", "robust", "holder", pthread_mutex_lock(&robust))             \
    CASE(inheriting, "futex", "futex", "inheriting", "holder", pthread_mutex_lock(&inheriting)) \
    CASE(shared, "futex", "futex", "/mapped+0x40", "peer", pthread_mutex_lock(shared))          \
    CASE(reader, "futex", "futex", "written", "holder", pthread_rwlock_rdlock(&written))        \
    CASE(writer, "futex", "futex", "written", "holder", pthread_rwlock_wrlock(&written))        \
    CASE(after_readers, "futex", "futex", "read_only", "", pthread_rwlock_wrlock(&read_only))   \
    CASE(join, "futex", "futex", "", "holder", pthread_join(holder, NULL))                      \
    CASE(semaphore, "futex", "futex", "semaphore", "", sem_wait(&semaphore))                    \
    CASE(condition, "futex", "futex", "condition", "",                                          \
         pthread_mutex_lock(&condition_lock) || pthread_cond_wait(&condition, &condition_lock)) \
    CASE(decoy_mutex, "futex", "futex", "decoy+0x8", "",                                        \
         syscall(SYS_futex, &decoy.lock, FUTEX_WAIT_PRIVATE, 2, NULL))                          \
    CASE(decoy_join, "futex", "futex", "decoy_tid", "",                                         \
         syscall(SYS_futex, &decoy_tid, FUTEX_WAIT, decoy_tid, NULL))                           \
    CASE(pipe, "read", "pipe", "]", "peer", read(one_writer[0], &byte, 1))                      \
    CASE(two_writers, "read", "pipe", "]", "", read(two_writers[0], &byte, 1))                  \
    CASE(served, "read", "socket", "]", "server", read(served[0], &byte, 1))                    \
    CASE(loopback, "recvfrom", "socket", address, "peer", recv(loopback[0], &byte, 1, 0))       \
    CASE(display, "read", "display", "wayland-0", "", read(display[0], &byte, 1))               \
    CASE(eventfd, "read", "eventfd", "", "waiters", eventfd_read(event, &(eventfd_t){0}))       \
    CASE(poll_one, "ppoll", "socket", address, "peer",                                          \
         ppoll(&(struct pollfd){loopback[0], POLLIN, 0}, 1, NULL, NULL))                        \
    CASE(poll_two, "ppoll", "poll", "", "",                                                     \
         ppoll((struct pollfd[]){{one_writer[0], POLLIN, 0}, {served[0], POLLIN, 0}}, 2, NULL,  \
               NULL))                                                                           \
    CASE(select, "pselect6", "pipe", "]", "peer", select_pipe())                                \
    CASE(epoll, "epoll_pwait", "pipe", "]", "peer",                                             \
         epoll_pwait(epoll, &(struct epoll_event){0}, 1, -1, NULL))                             \
    CASE(flock, "flock", "file_lock", "/flocked", "peer", lock_file(true, 0))                   \
    CASE(range, "fcntl", "file_lock", "/ranges", "other", lock_file(false, 5))                  \
    CASE(child, "wait4", "child", "", "other", waitpid(child, NULL, 0))                         \
    CASE(any_child, "wait4", "child", "", "", wait(NULL))                                       \
    CASE(sleep, "clock_nanosleep", "timer", "", "",                                             \
         clock_nanosleep(CLOCK_BOOTTIME, 0, &(struct timespec){.tv_sec = 600}, NULL))           \
    CASE(signal, "rt_sigsuspend", "signal", "", "", sigsuspend(&(sigset_t){0}))

static int select_pipe(void)
{
    fd_set set;
    FD_ZERO(&set);
    FD_SET(one_writer[0], &set);
    return pselect(one_writer[0] + 1, &set, NULL, NULL, NULL, NULL);
}

#define DEFINE(name, call, kind, object, other, wait) \
    static void *wait_##name(void *unused)            \
    {                                                 \
        prctl(PR_SET_NAME, #name);                    \
        tell_ready();                                 \
        CHECK((wait) == -2);                          \
        return unused;                                \
    }
CASES(DEFINE)

static void start(const char *name, const char *call, const char *kind, const char *object,
                  const char *other, void *(*run)(void *))
{
    CHECK(pthread_create(&(pthread_t){0}, NULL, run, NULL) == 0);
    await_ready();
    TELL("{\"%s\": [\"%s\", \"%s\", \"%s\", \"%s\"]}", name, call, kind, object, other);
}

static void init_mutex(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    CHECK(set(&attributes, value) == 0 && pthread_mutex_init(mutex, &attributes) == 0);
}

static void connect_ends(int ends[2], void *address, socklen_t size)
{
    int family = ((struct sockaddr *)address)->sa_family;
    int listener = socket(family, SOCK_STREAM, 0);
    CHECK(bind(listener, address, size) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, address, &size) == 0);
    ends[0] = socket(family, SOCK_STREAM, 0);
    CHECK(connect(ends[0], address, size) == 0 && (ends[1] = accept(listener, NULL, NULL)) >= 0);
    close(listener);
}

int main(void)
{
    int mapped = open("mapped", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(mapped, 4096) == 0);
    shared =
        (void *)((char *)mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, mapped, 0) + 0x40);
    init_mutex(shared, pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
    init_mutex(&recursive, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
    init_mutex(&robust, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    init_mutex(&inheriting, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
    sem_init(&semaphore, 0, 0);

    CHECK(pipe(told) == 0 && pipe(one_writer) == 0 && pipe(two_writers) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, served) == 0);
    struct sockaddr_in inet = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    connect_ends(loopback, &inet, sizeof inet);
    connect_ends(display, &(struct sockaddr_un){AF_UNIX, "wayland-0"}, sizeof(struct sockaddr_un));
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", ntohs(inet.sin_port));
    event = eventfd(0, 0);
    epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, one_writer[0], &(struct epoll_event){.events = EPOLLIN});

    start_process("peer", (int[]){one_writer[1], two_writers[1], loopback[1], 0}, prepare_peer);
    child = start_process("other", (int[]){two_writers[1], 0}, prepare_other);
    start_process("service", (int[]){served[1], 0}, prepare_service);
    start_process("stopped", (int[]){0}, prepare_stopped);
    TELL("{\"stopped\": [null, \"stopped\", \"\", \"\"]}");
    close(one_writer[1]), close(two_writers[1]), close(loopback[1]), close(served[1]);
    CHECK(pthread_create(&holder, NULL, hold, NULL) == 0);
    await_ready();

#define START(name, call, kind, object, other, wait) \
    start(#name, call, kind, object, other, wait_##name);
    CASES(START)
    await_go();
    _exit(0);
}
