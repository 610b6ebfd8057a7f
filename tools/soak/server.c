/* The server that the soak test records: a thread for each connection to a Unix socket, and now and
 * then a child process. A request is one byte: 'w' to work, 's' to work slowly, 'p' to spawn. */
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rearview/trace.h>

enum { KEYS = 2000, SLOW_US = 300000 };

static int by_key(const void *left, const void *right)
{
    return (*(const int *)left > *(const int *)right) - (*(const int *)left < *(const int *)right);
}

__attribute__((noinline)) static int median_key(unsigned *seed)
{
    REARVIEW_ZONE("median");
    int keys[KEYS];
    for (size_t i = 0; i < KEYS; i++)
        keys[i] = rand_r(seed);
    qsort(keys, KEYS, sizeof *keys, by_key);
    return keys[KEYS / 2];
}

__attribute__((noinline)) static void run_child(void)
{
    pid_t child;
    if (posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0)
        waitpid(child, NULL, 0);
}

__attribute__((noinline)) static char answer(char request, unsigned *seed)
{
    REARVIEW_ZONE("request");
    if (request == 's')
        usleep(SLOW_US);
    if (request == 'p')
        run_child();
    int median = median_key(seed);
    REARVIEW_COUNTER("median", median);
    return (char)median;
}

static void *serve(void *context)
{
    int client = (int)(intptr_t)context;
    unsigned seed = (unsigned)gettid();
    for (char byte; read(client, &byte, 1) == 1;) {
        byte = answer(byte, &seed);
        send(client, &byte, 1, MSG_NOSIGNAL);
    }
    close(client);
    return NULL;
}

int main(int argc, char **argv)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argc > 1 ? argv[1] : "");
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, 64) < 0) {
        perror(address.sun_path);
        return 1;
    }
    for (int client; (client = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, serve, (void *)(intptr_t)client) == 0)
            pthread_detach(thread);
        else
            close(client);
    }
    return 1;
}
