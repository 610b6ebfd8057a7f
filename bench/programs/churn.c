/* Does nothing but start threads, or switch between two, on one CPU and beside some idle threads.
 *
 *     churn births|switches|nothing IDLE_THREADS
 *
 * For each line on stdin it prints how often it has done so since the line before, as load.c does.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_ulong count;
static int there[2], back[2];

static pthread_t start(void *(*function)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL))
        exit(1);
    return thread;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void *end(void *unused)
{
    return unused;
}

static void *give_births(void *unused)
{
    while (pthread_join(start(end), NULL) == 0)
        count++;
    return unused;
}

static void *echo(void *unused)
{
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
        count++;
    return unused;
}

static void *call(void *unused)
{
    for (char byte = 0; write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1;)
        count++;
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 3 || pipe(there) || pipe(back))
        return 2;
    if (strcmp(argv[1], "births") == 0)
        start(give_births);
    if (strcmp(argv[1], "switches") == 0) {
        start(echo);
        start(call);
    }
    for (int i = atoi(argv[2]); i--;)
        start(idle);
    while (getchar() != EOF) {
        printf("%lu 0\n", atomic_exchange(&count, 0));
        fflush(stdout);
    }
    return 0;
}
