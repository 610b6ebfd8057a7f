/* mortal: for each byte on stdin, forks a worker that dies in one way, waits for it, and prints its
 * pid. With a capital letter it dies that way itself.
 *
 *   s  stores through a null pointer    t  does that in a second thread    a  aborts
 *   k  gets SIGKILL                     e  gets SIGTERM                    x  exits with 139
 *   m  takes memory without end         w  (no worker) sleeps in `watched`
 *   p  (not waited for) asks for SIGKILL when its parent ends
 *
 * A worker first waits for one more byte. */
#include <ctype.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "workload.h"

static volatile int *volatile nowhere;

FRAME static void *fault(void *unused)
{
    *nowhere = 1;
    return unused;
}

FRAME void watched(void)
{
    usleep(80000);
}

static void die(int way)
{
    pthread_t thread;
    if (way == 's')
        fault(NULL);
    if (way == 't' && pthread_create(&thread, NULL, fault, NULL) == 0)
        pause();
    if (way == 'a')
        abort();
    if (way == 'k' || way == 'e')
        raise(way == 'k' ? SIGKILL : SIGTERM);
    while (way == 'm')
        nowhere = memset(malloc(1 << 20), 1, 1 << 20);
    _exit(139);
}

int main(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    TELL("ready");
    for (char way; read(STDIN_FILENO, &way, 1) == 1;) {
        if (isupper(way))
            die(tolower(way));
        if (way == 'w') {
            watched();
            continue;
        }
        pid_t worker = fork();
        if (!worker && way == 'p') {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            TELL("{\"bound\": %d}", getpid());
            pause();
        }
        if (way == 'p')
            continue;
        if (!worker) {
            await_go();
            die(way);
        }
        waitpid(worker, NULL, 0);
        TELL("{\"%c\": %d}", way, worker);
    }
    return 0;
}
