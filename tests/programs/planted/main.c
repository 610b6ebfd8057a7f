#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "planted.h"

#define JOURNAL_MIB 96

static struct {
    atomic_int announced, is_waiting;
} * shared;

struct start {
    const char *name;
    void (*run)(void);
};

static void *run_thread(void *argument)
{
    struct start *start = argument;
    prctl(PR_SET_NAME, start->name);
    start->run();
    return NULL;
}

pthread_t start_thread(const char *name, void (*run)(void))
{
    pthread_t thread;
    struct start *start = malloc(sizeof *start);
    *start = (struct start){name, run};
    CHECK(pthread_create(&thread, NULL, run_thread, start) == 0);
    return thread;
}

pid_t start_process(const char *name, void (*run)(void))
{
    pid_t pid = fork();
    if (pid)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    prctl(PR_SET_NAME, name);
    run();
    _exit(0);
}

void announce(void)
{
    shared->announced++;
    while (!shared->is_waiting)
        nap(0.0005);
}

void await_announcement(void)
{
    while (!shared->announced)
        nap(0.0005);
    shared->announced--;
}

FRAME void crunch(void)
{
    spin(STALL_S);
}

FRAME void doze(void)
{
    nap(STALL_S);
}

static int journal;

int write_journal(void)
{
    static char block[1 << 20];
    memset(block, 'x', sizeof block);
    CHECK((journal = open("journal", O_RDWR | O_CREAT | O_TRUNC, 0600)) >= 0);
    for (int i = 0; i < JOURNAL_MIB; i++)
        CHECK(write(journal, block, sizeof block) == sizeof block);
    return journal;
}

FRAME void flush(void)
{
    CHECK(fsync(journal) == 0);
}

static pthread_mutex_t chatter_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t chatter = PTHREAD_COND_INITIALIZER;
static int chatter_pipe[2];

FRAME static void tick(void)
{
    for (;;) {
        nap(0.0013);
        pthread_mutex_lock(&chatter_lock);
        pthread_cond_signal(&chatter);
        spin(0.00005);
        pthread_mutex_unlock(&chatter_lock);
    }
}

FRAME static void relay(void)
{
    pthread_mutex_lock(&chatter_lock);
    for (;;) {
        pthread_cond_wait(&chatter, &chatter_lock);
        CHECK(write(chatter_pipe[1], "", 1) == 1);
    }
}

FRAME static void consume(void)
{
    for (char byte; read(chatter_pipe[0], &byte, 1) == 1;)
        spin(0.0001);
}

FRAME void request(const struct stall *stall)
{
    stall->wait();
    __asm__ volatile("");
}

static int run(const struct stall *stall)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    prctl(PR_SET_NAME, "victim");
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGURG);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    CHECK(pipe(chatter_pipe) == 0);
    start_thread("bystander", tick);
    start_thread("bystander", relay);
    start_thread("bystander", consume);
    if (stall->prepare)
        stall->prepare();
    nap(0.02);
    TELL("{\"kind\": \"%s\", \"thread\": \"%s\", \"function\": \"%s\", \"hops\": %d, "
         "\"object\": \"%s\"}",
         stall->kind, stall->thread, stall->function ?: "", stall->hops, stall->object ?: "");
    shared->is_waiting = true;
    request(stall);
    nap(0.02);
    return 0;
}

/* With no name, it lists them all. */
FRAME static const struct stall *find(const char *name)
{
    const struct stall *const tables[] = {lock_stalls, peer_stalls, own_stalls, design_stalls};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        for (const struct stall *stall = tables[i]; stall->name; stall++) {
            if (!name)
                puts(stall->name);
            else if (strcmp(stall->name, name) == 0)
                return stall;
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    const struct stall *stall = find(argv[1]);
    if (stall)
        _exit(run(stall));
    return argc >= 2;
}
