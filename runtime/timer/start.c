/* Takes the settings out of the environment, and decides whether this process can be sampled. */
#include <errno.h>
#include <sys/resource.h>

#include "source/timer/preload.h"
#include "timer/timer.h"

#define PRELOAD "LD_PRELOAD="

struct timer_status timer_status;
struct timer_launch launch;

static char **find_variable(const char *start)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, start, strlen(start)) == 0)
            return entry;
    return NULL;
}

/* It edits the array that main() is given. Some programs have an unsetenv() of their own. */
static void remove_variable(char **entry)
{
    for (; *entry; entry++)
        entry[0] = entry[1];
}

static bool read_settings(const char *variable)
{
    size_t size = strlen(variable) + 1;
    if (size > sizeof launch.variable)
        return false;
    char *at = (char *)memcpy(launch.variable, variable, size) + strlen(TIMER_VARIABLE);
    for (size_t i = 0; i < TIMER_SETTING_END; i++) {
        launch.settings[i] = strtoull(at + 1, &at, 10);
        if (*at != ',')
            return false;
    }
    launch.library = at + 1;
    return true;
}

/* The library is the last in the list, after a colon if the variable was set before. */
static void restore_environment(char **variable)
{
    char **end = variable;
    while (*end)
        end++;
    remove_variable(variable);
    char **preload = find_variable(PRELOAD);
    char *last = preload ? strrchr(*preload, ':') : NULL;
    if (last && strcmp(last + 1, launch.library) == 0) {
        *last = '\0';
    } else if (preload && strcmp(*preload + strlen(PRELOAD), launch.library) == 0) {
        remove_variable(preload);
        /* Some runtimes look for the auxiliary vector just after the environment. */
        end[-1] = (char *)AT_IGNORE;
    }
}

bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) < 0 || limit.rlim_cur != RLIM_INFINITY;
}

static bool is_loaded(const char *symbol)
{
    bool is_found = dlsym(RTLD_DEFAULT, symbol);
    dlerror();
    return is_found;
}

/* Until the filter is known, this makes only calls that the loader has just made. */
static enum timer_obstacle find_obstacle(void)
{
    char status[8192];
    int fd = preload_open("/proc/self/status");
    preload_read_text(fd, 0, status, sizeof status);
    syscall(SYS_close, fd);
    if (!strstr(status, "\nvoluntary_ctxt_switches:") ||
        seccomp_level(status) != launch.settings[TIMER_SECCOMP])
        return TIMER_SANDBOX;
    if (!strstr(status, TIMER_NO_TRACER))
        return TIMER_TRACED;
    if (is_loaded("__sanitizer_set_report_path"))
        return TIMER_SANITIZER;
    if (is_loaded("io_uring_queue_init"))
        return TIMER_IO_URING;
    return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA) || !handler_open() ? TIMER_LIMITS
                                                                               : TIMER_NO_OBSTACLE;
}

__attribute__((constructor)) void start_once(void)
{
    static bool has_started;
    if (has_started || !environ)
        return;
    has_started = true;
    int error = errno;
    exec_prepare();
    char **variable = find_variable(TIMER_VARIABLE "=");
    if (variable && read_settings(*variable)) {
        restore_environment(variable);
        if (!timer_status.process_obstacle)
            timer_status.process_obstacle = find_obstacle();
        if (!timer_status.process_obstacle)
            threads_start();
        timer_status.magic = TIMER_MAGIC;
    }
    errno = error;
}
