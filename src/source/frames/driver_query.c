#include "source/frames/driver_query.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/parts.h"
#include "base/units.h"

#define PATIENCE_NS (20 * SECOND)
#define MAX_ANSWER_SIZE 16384

static pid_t spawn(char *path, const char *api, int output)
{
    pid_t pid;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int failure =
        posix_spawn(&pid, path, &actions, NULL, (char *[]){path, (char *)api, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure ? 0 : pid;
}

void driver_query_start(struct driver_query *query, const char *api)
{
    if (query->state != QUERY_UNASKED)
        return;
    char *path = part_path("frames", "rearview-find-swaps", &(struct error){0});
    query->state = QUERY_RUNNING;
    query->fd = memfd_create("swaps", MFD_CLOEXEC);
    query->pid = path && query->fd >= 0 ? spawn(path, api, query->fd) : 0;
    free(path);
}

/* Inside the driver of a hung GPU, even SIGKILL may not end it, so nobody waits for that. */
static void abandon(pid_t pid)
{
    if (pid)
        kill(pid, SIGKILL);
}

static void take_line(struct driver_query *query, const char *line)
{
    char *rest;
    uint64_t address = strtoull(line, &rest, 16);
    int fd = *rest == ' ' ? file_open_regular(rest + 1) : -1;
    if (fd >= 0)
        vec_push(&query->functions, (struct driver_function){module_new(rest + 1, fd), address});
}

bool driver_query_poll(struct driver_query *query, uint64_t now_ns)
{
    if (query->state != QUERY_RUNNING)
        return false;
    query->deadline_ns = query->deadline_ns ?: now_ns + PATIENCE_NS;
    if (query->pid && waitpid(query->pid, NULL, WNOHANG) == 0) {
        if (now_ns <= query->deadline_ns)
            return false;
        abandon(query->pid);
    }
    /* If one driver has crashed or hung it, the answers of those before still hold. */
    char text[MAX_ANSWER_SIZE + 1] = "";
    (void)!pread(query->fd, text, MAX_ANSWER_SIZE, 0);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && rest;)
        take_line(query, line);
    file_close(&query->fd);
    query->state = QUERY_DONE;
    return true;
}

void driver_query_free(struct driver_query *query)
{
    if (query->state == QUERY_RUNNING) {
        abandon(query->pid);
        file_close(&query->fd);
    }
    vec_each (function, &query->functions)
        module_release(function->module);
    vec_free(&query->functions);
}

bool driver_function_is_in(const struct driver_function *function, const struct module *module)
{
    const struct module *own = function->module;
    if (*own->build_id || *module->build_id)
        return strcmp(own->build_id, module->build_id) == 0;
    return own->file_size == module->file_size &&
           own->file_time.tv_sec == module->file_time.tv_sec &&
           own->file_time.tv_nsec == module->file_time.tv_nsec;
}
