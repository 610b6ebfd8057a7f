/* Passes the library on to the programs that this one executes, if they will load it without
 * complaint. All of it may run after vfork(), so it uses only the stack. glibc's system() and
 * popen() do not come through here, so what they start is watched only from outside. */
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>

#include "source/timer/preload.h"
#include "timer/timer.h"

#define PRELOAD "LD_PRELOAD="

/* These bound the stack that is used. */
#define MOST_VARIABLES 1024
#define LONGEST_PRELOAD 4096

static struct {
    __typeof__(execve) *execve, *execvpe;
    __typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
} wrapped;

void exec_prepare(void)
{
    wrapped.execve = NEXT(execve);
    wrapped.execvpe = NEXT(execvpe);
    wrapped.posix_spawn = NEXT(posix_spawn);
    wrapped.posix_spawnp = NEXT(posix_spawnp);
}

struct call {
    const char *file;
    char *const *arguments;
    bool searches, spawns;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int make_call(const struct call *call, char *const *environment)
{
    if (call->spawns)
        return (call->searches ? wrapped.posix_spawnp : wrapped.posix_spawn)(
            call->pid, call->file, call->actions, call->attributes, call->arguments, environment);
    return (call->searches ? wrapped.execvpe : wrapped.execve)(call->file, call->arguments,
                                                               environment);
}

/* access() would not do, since Landlock and AppArmor let it succeed where an open fails. */
static bool can_open(const char *path)
{
    int fd = preload_open(path);
    return fd >= 0 && RAW(SYS_close, fd, 0, 0, 0) == 0;
}

/* A tracer would show the library being loaded, and it would then take no samples. */
static __attribute__((noinline)) bool is_traced(void)
{
    char status[256];
    int fd = preload_open("/proc/self/status");
    preload_read_text(fd, 0, status, sizeof status);
    RAW(SYS_close, fd, 0, 0, 0);
    return !strstr(status, TIMER_NO_TRACER);
}

/* A spawn's actions may change the folder that a relative path starts from. */
static bool accepts(const struct call *call, const char *path)
{
    return (*path == '/' || !call->actions) &&
           !preload_refusal(path, launch.settings[TIMER_LOADER_DEVICE],
                            launch.settings[TIMER_LOADER_INODE]) &&
           can_open(launch.library) && !is_traced();
}

static __attribute__((noinline)) bool search_accepts(const struct call *call)
{
    char found[PATH_MAX];
    return accepts(call, preload_search(call->file, getenv("PATH"), found));
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static int call_preloaded(const struct call *call, char *const *environment, size_t count,
                          size_t preload_at)
{
    const char *before = preload_at < count ? environment[preload_at] : NULL;
    char *variables[count + 3];
    char preload[strlen(before ?: PRELOAD) + strlen(launch.library) + 2];
    stpcpy(stpcpy(stpcpy(preload, before ?: PRELOAD), before ? ":" : ""), launch.library);
    for (size_t i = 0; i < count; i++)
        variables[i] = environment[i];
    variables[before ? preload_at : count++] = preload;
    variables[count++] = launch.variable;
    variables[count] = NULL;
    int result = make_call(call, variables);
    return (call->spawns ? result : errno) == E2BIG ? make_call(call, environment) : result;
}

static int run(const struct call *call, char *const *environment)
{
    if (!wrapped.execve)
        exec_prepare();
    size_t count = 0, preload_at = SIZE_MAX;
    bool is_wanted = launch.library && timer_status.process_obstacle != TIMER_SANDBOX;
    for (; is_wanted && environment && environment[count]; count++) {
        const char *variable = environment[count];
        if (starts_with(variable, PRELOAD)) {
            is_wanted = preload_at == SIZE_MAX && strlen(variable) < LONGEST_PRELOAD;
            preload_at = count;
        }
        /* Another recorder has set the first. With the others, the loader would print our name. */
        is_wanted &= count < MOST_VARIABLES && !starts_with(variable, TIMER_VARIABLE "=") &&
                     !starts_with(variable, "LD_TRACE_LOADED_OBJECTS=") &&
                     !starts_with(variable, "LD_DEBUG=");
    }
    int error = errno;
    is_wanted = is_wanted && (call->searches ? search_accepts(call) : accepts(call, call->file));
    errno = error;
    return is_wanted ? call_preloaded(call, environment, count, preload_at)
                     : make_call(call, environment);
}

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[])
{
    return run(&(struct call){.file = path, .arguments = arguments}, environment);
}

EXPORTED int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return run(&(struct call){.file = file, .arguments = arguments, .searches = true}, environment);
}

EXPORTED int execv(const char *path, char *const arguments[])
{
    return run(&(struct call){.file = path, .arguments = arguments}, environ);
}

EXPORTED int execvp(const char *file, char *const arguments[])
{
    return run(&(struct call){.file = file, .arguments = arguments, .searches = true}, environ);
}

static int run_list(struct call call, const char *first, va_list list, bool has_environment)
{
    va_list copy;
    size_t count = 0;
    va_copy(copy, list);
    for (const char *word = first; word; word = va_arg(copy, const char *))
        count++;
    va_end(copy);
    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(list, char *);
    call.arguments = arguments;
    return run(&call, has_environment ? va_arg(list, char *const *) : environ);
}

#define WRAP_LIST(name, is_search, has_environment)                                              \
    EXPORTED int name(const char *file, const char *first, ...)                                  \
    {                                                                                            \
        va_list list;                                                                            \
        va_start(list, first);                                                                   \
        int result = run_list((struct call){.file = file, .searches = (is_search)}, first, list, \
                              has_environment);                                                  \
        va_end(list);                                                                            \
        return result;                                                                           \
    }

WRAP_LIST(execl, false, false)
WRAP_LIST(execlp, true, false)
WRAP_LIST(execle, false, true)

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const arguments[],
                         char *const environment[])
{
    return run(&(struct call){path, arguments, false, true, pid, actions, attributes}, environment);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const arguments[],
                          char *const environment[])
{
    return run(&(struct call){file, arguments, true, true, pid, actions, attributes}, environment);
}
