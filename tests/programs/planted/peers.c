/* Stalls on a descriptor, a child, a file lock or a signal. */
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "planted.h"

/* The victim has the first of each pair. */
static int ends[2], quiet[2], others[2];
static pid_t victim, child;
static char block[1 << 16];

static void answer(void)
{
    announce();
    crunch();
    CHECK(write(ends[1], &(uint64_t){1}, 8) == 8);
    pause();
}

static void answer_from_afar(void)
{
    close(ends[0]);
    answer();
}

static void start_peer(void (*run)(void))
{
    start_process("culprit", run);
    close(ends[1]);
    await_announcement();
}

static void receive(void)
{
    CHECK(read(ends[0], block, 8) == 8);
}

static void pipe_to_thread(void)
{
    CHECK(pipe(ends) == 0);
    start_thread("culprit", answer);
    await_announcement();
}

static void pipe_to_process(void)
{
    CHECK(pipe(ends) == 0);
    start_peer(answer_from_afar);
}

static void drain_late(void)
{
    close(ends[0]);
    announce();
    crunch();
    CHECK(read(ends[1], block, sizeof block) > 0);
    pause();
}

static void full_pipe(void)
{
    int pipe_ends[2];
    CHECK(pipe(pipe_ends) == 0);
    ends[0] = pipe_ends[1];
    ends[1] = pipe_ends[0];
    int size = fcntl(ends[0], F_SETPIPE_SZ, 4096);
    CHECK(write(ends[0], block, (size_t)size) == size);
    start_peer(drain_late);
}

static void send_more(void)
{
    CHECK(write(ends[0], block, 8) == 8);
}

static void eventfd_to_thread(void)
{
    ends[0] = ends[1] = eventfd(0, 0);
    start_thread("culprit", answer);
    await_announcement();
}

static void unix_socket(void)
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    start_peer(answer_from_afar);
}

static void loopback_socket(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(ends[0], (struct sockaddr *)&address, size) == 0);
    CHECK((ends[1] = accept(listener, NULL, NULL)) >= 0);
    close(listener);
    start_peer(answer_from_afar);
}

static void stay_quiet(void)
{
    close(quiet[0]);
    for (;; nap(0.002))
        spin(0.0001);
}

/* The victim also listens to a process that never says anything. */
static void two_sockets(void)
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, quiet) == 0);
    start_process("bystander", stay_quiet);
    close(quiet[1]);
    unix_socket();
}

static void poll_both(void)
{
    struct pollfd fds[] = {{quiet[0], POLLIN, 0}, {ends[0], POLLIN, 0}};
    CHECK(poll(fds, 2, -1) == 1);
}

static int epoll_of(int fd)
{
    int set = epoll_create1(0);
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) == 0);
    return set;
}

static void epoll_one(void)
{
    struct epoll_event event;
    CHECK(epoll_wait(epoll_of(ends[0]), &event, 1, 10000) == 1);
}

/* One thread serves two clients, and the other one's command is slow. */
static void serve(void)
{
    close(ends[0]);
    close(others[0]);
    int set = epoll_of(ends[1]);
    epoll_ctl(set, EPOLL_CTL_ADD, others[1], &(struct epoll_event){EPOLLIN, {.fd = others[1]}});
    for (struct epoll_event event; epoll_wait(set, &event, 1, 100) >= 0; event.events = 0) {
        if (!event.events || read(event.data.fd, block, 8) != 8)
            continue;
        if (event.data.fd == others[1]) {
            announce();
            crunch();
        }
        CHECK(write(event.data.fd, block, 8) == 8);
    }
}

static void ask_slowly(void)
{
    CHECK(write(others[0], block, 8) == 8 && read(others[0], block, 8) == 8);
    pause();
}

static void busy_server(void)
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, others) == 0);
    start_thread("waiter", ask_slowly);
    start_peer(serve);
}

static void ask(void)
{
    send_more();
    receive();
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void receive_under_lock(void)
{
    pthread_mutex_lock(&lock);
    announce();
    receive();
    pthread_mutex_unlock(&lock);
    pause();
}

static void lock_then_socket(void)
{
    unix_socket();
    start_thread("middle", receive_under_lock);
    await_announcement();
}

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void work_and_exit(void)
{
    announce();
    crunch();
}

static void busy_child(void)
{
    child = start_process("culprit", work_and_exit);
    await_announcement();
}

static void reap(void)
{
    CHECK(waitpid(child, NULL, 0) == child);
}

static bool uses_flock;

static int lock_file(void)
{
    int fd = open("ledger.lock", O_RDWR | O_CREAT, 0600);
    CHECK((uses_flock ? flock(fd, LOCK_EX) : lockf(fd, F_LOCK, 0)) == 0);
    return fd;
}

static void hold_file(void)
{
    int fd = lock_file();
    announce();
    doze();
    close(fd);
    pause();
}

static void record_lock(void)
{
    start_process("culprit", hold_file);
    await_announcement();
}

static void whole_file_lock(void)
{
    uses_flock = true;
    record_lock();
}

static void take_file(void)
{
    lock_file();
}

static void signal_late(void)
{
    announce();
    crunch();
    kill(victim, SIGURG);
    pause();
}

/* PostgreSQL's backends wake each other in this way. */
static void latch(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGURG);
    victim = getpid();
    start_process("culprit", signal_late);
    ends[0] = signalfd(-1, &signals, 0);
    await_announcement();
}

static void signal_and_exit(void)
{
    announce();
    crunch();
    kill(victim, SIGURG);
    _exit(0);
}

/* The culprit is gone, and reaped, before anyone can look at it. */
static void last_latch(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGURG);
    victim = getpid();
    signal(SIGCHLD, SIG_IGN);
    start_process("culprit", signal_and_exit);
    ends[0] = signalfd(-1, &signals, 0);
    await_announcement();
}

static struct sockaddr_un address = {AF_UNIX, "session"};
static bool is_client_innocent;

static void be_client(void)
{
    close(ends[1]);
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(connect(connection, (struct sockaddr *)&address, sizeof address) == 0);
    if (!is_client_innocent) {
        announce();
        doze();
    }
    for (; is_client_innocent; nap(0.01))
        spin(0.001);
    CHECK(write(connection, "", 1) == 1);
    pause();
}

static void help(void)
{
    close(ends[1]);
    announce();
    doze();
    CHECK(write(others[1], "", 1) == 1);
    pause();
}

/* It serves one client, and its set also has signals, and a pipe from its parent or a helper. */
static void be_session(void)
{
    sigset_t none;
    sigemptyset(&none);
    int lifeline = others[0], listener = quiet[0];
    if (is_client_innocent) {
        CHECK(pipe(others) == 0);
        start_process("culprit", help);
        close(others[1]);
    }
    int members[] = {accept(listener, NULL, NULL), signalfd(-1, &none, 0),
                     is_client_innocent ? others[0] : lifeline};
    int set = epoll_of(members[0]);
    for (int i = 1; i < 3; i++)
        epoll_ctl(set, EPOLL_CTL_ADD, members[i], &(struct epoll_event){EPOLLIN, {0}});
    epoll_wait(set, &(struct epoll_event){0}, 1, -1);
    CHECK(write(ends[1], &(uint64_t){1}, 8) == 8);
    pause();
}

static void session(void)
{
    unlink(address.sun_path);
    quiet[0] = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind(quiet[0], (struct sockaddr *)&address, sizeof address) == 0 &&
          listen(quiet[0], 1) == 0 && pipe(ends) == 0 && pipe(others) == 0);
    start_process("session", be_session);
    start_process(is_client_innocent ? "bystander" : "culprit", be_client);
    close(ends[1]);
    await_announcement();
}

static void session_with_helper(void)
{
    is_client_innocent = true;
    session();
}

const struct stall peer_stalls[] = {
    {"pipe-thread", pipe_to_thread, receive, "running", "culprit", "crunch", 1},
    {"pipe-process", pipe_to_process, receive, "running", "culprit", "crunch", 1},
    {"pipe-full", full_pipe, send_more, "running", "culprit", "crunch", 1},
    {"eventfd", eventfd_to_thread, receive, "running", "culprit", "crunch", 1},
    {"unix-socket", unix_socket, receive, "running", "culprit", "crunch", 1},
    {"loopback", loopback_socket, receive, "running", "culprit", "crunch", 1},
    {"poll-two", two_sockets, poll_both, "running", "culprit", "crunch", 1},
    {"epoll", loopback_socket, epoll_one, "running", "culprit", "crunch", 1},
    {"busy-server", busy_server, ask, "running", "culprit", "crunch", 1},
    {"lock-then-socket", lock_then_socket, take_lock, "running", "culprit", "crunch", 2},
    {"child", busy_child, reap, "running", "culprit", "crunch", 1},
    {"record-lock", record_lock, take_file, "sleep", "culprit", "doze", 1, "ledger.lock"},
    {"flock", whole_file_lock, take_file, "sleep", "culprit", "doze", 1, "ledger.lock"},
    {"latch", latch, epoll_one, "running", "culprit", "crunch", 1},
    {"last-latch", last_latch, epoll_one, "running", "culprit", "crunch", 1},
    {"session", session, receive, "sleep", "culprit", "doze", 2},
    {"session-with-helper", session_with_helper, receive, "sleep", "culprit", "doze", 2},
    {0},
};
