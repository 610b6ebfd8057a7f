#include "recorder/then.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/say.h"
#include "base/vec.h"

#define VARIABLE "REARVIEW_SNAPSHOT="

/* Returns an errno, or 0. */
static int spawn_shell(pid_t *pid, const char *command, char **environment, bool free_stdout)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (free_stdout)
        posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);

    /* What the recorder blocks and ignores is its own affair. */
    sigset_t none, ignored;
    sigemptyset(&none);
    sigemptyset(&ignored);
    sigaddset(&ignored, SIGPIPE);
    sigaddset(&ignored, SIGXFSZ);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &ignored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int failure = posix_spawn(pid, "/bin/sh", &actions, &attributes,
                              (char *[]){"sh", "-c", (char *)command, NULL}, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

void then_run(const char *command, const char *path, bool free_stdout)
{
    char *whole = realpath(path, NULL);
    VEC(char *) environment = {0};
    vec_push(&environment, must_format(VARIABLE "%s", whole ?: path));
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, VARIABLE, strlen(VARIABLE)) != 0)
            vec_push(&environment, *entry);
    vec_push(&environment, NULL);

    pid_t pid;
    int status = 0, failure = spawn_shell(&pid, command, environment.items, free_stdout);
    if (failure)
        say("cannot run the --then command: %s", strerror(failure));
    else if (waitpid(pid, &status, 0) == pid && status != 0)
        say("the --then command failed for %s, with %s %d", path,
            WIFEXITED(status) ? "status" : "signal",
            WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    free(environment.items[0]);
    vec_free(&environment);
    free(whole);
}
