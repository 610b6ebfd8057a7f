/* family SECONDS: has a thread and a child before it is told to go, and another of each after.
 * Each spins in a function of its own and prints its ids. */
#include <pthread.h>
#include <sys/wait.h>

#include "workload.h"

static double seconds;
static int gate[2];

INLINE void take_turn(const char *name)
{
    char go;
    prctl(PR_SET_NAME, name);
    (void)!read(gate[0], &go, 1);
    spin(seconds);
    TELL("{\"%s\": [%d, %d]}", name, getpid(), gettid());
}

#define MEMBER(name)               \
    FRAME void *name(void *unused) \
    {                              \
        take_turn(#name);          \
        return unused;             \
    }

MEMBER(early_thread)
MEMBER(early_child)
MEMBER(late_thread)
MEMBER(late_child)

static pthread_t start(void *(*thread)(void *), void *(*child)(void *))
{
    if (fork() == 0) {
        child(NULL);
        _exit(0);
    }
    pthread_t id;
    pthread_create(&id, NULL, thread, NULL);
    return id;
}

int main(int argc, char **argv)
{
    seconds = atof(argv[argc - 1]);
    if (pipe(gate) < 0)
        return 1;
    pthread_t early = start(early_thread, early_child);
    await_go();
    pthread_t late = start(late_thread, late_child);
    (void)!write(gate[1], "1234", 4);
    pthread_join(early, NULL);
    pthread_join(late, NULL);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
