#include "source/timer/launch.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "base/parts.h"
#include "base/units.h"
#include "source/polled/polled.h"
#include "source/timer/layout.h"
#include "source/timer/preload.h"
#include "target/permissions.h"

/* That is a few hundred milliseconds of ordinary stacks. */
#define RING_SIZE_PER_CPU (256 * KIB)
#define SMALLEST_RING MIB
#define LARGEST_RING (16 * MIB)

/* From these on, CONFIG_POSIX_CPU_TIMERS_TASK_WORK holds a timer's signal until a call is over. */
#ifdef __x86_64__
#define OLDEST_KERNEL "5.10"
#else
#define OLDEST_KERNEL "5.16"
#endif

/* The kernel's tick is the coarse clock's resolution. */
uint64_t timer_period_ns(const struct sampler_options *options)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return (uint64_t)tick.tv_nsec * MAX(SECOND / options->sample_hz / (uint64_t)tick.tv_nsec, 1);
}

uint64_t timer_ring_size(void)
{
    uint64_t size = SMALLEST_RING, cpus = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    while (size < LARGEST_RING && size < RING_SIZE_PER_CPU * cpus)
        size *= 2;
    return size;
}

/* The library was built for the loader that runs the recorder. All zeros if it is not found. */
static struct stat own_loader(void)
{
    struct stat loader = {0};
    Elf64_Ehdr header;
    int fd = preload_open("/proc/self/exe");
    if (preload_read(fd, 0, &header, sizeof header))
        preload_find_loader(fd, &header, &loader);
    close(fd);
    return loader;
}

static char *library_path(void)
{
    return part_path("timer", TIMER_LIBRARY, &(struct error){0});
}

const char *timer_machine_obstacle(void)
{
    struct utsname system;
    uname(&system);
    if (strverscmp(system.release, OLDEST_KERNEL) < 0)
        return "before Linux " OLDEST_KERNEL " the timer's signal could interrupt system calls";
    if (target_try_child_read())
        return "the memory of a command may not be read";
    char *path = library_path();
    const char *obstacle = !path                 ? TIMER_LIBRARY " is not installed"
                           : strpbrk(path, ": ") ? "the path of " TIMER_LIBRARY
                                                   " has a space or a colon"
                                                 : NULL;
    free(path);
    return obstacle;
}

const char *timer_obstacle(const struct source_config *config)
{
    if (!config->command)
        return "it was not launched with rearview record --";
    char found[PATH_MAX];
    struct stat loader = own_loader();
    return timer_machine_obstacle()
               ?: preload_refusal(preload_search(config->command[0], getenv("PATH"), found),
                                  loader.st_dev, loader.st_ino);
}

void timer_prepare(const struct sampler_options *options, const struct source_config *config,
                   struct launch_environment *environment)
{
    struct procfs_status status = {0};
    struct stat loader = own_loader();
    procfs_status(getpid(), &status);
    const uint64_t settings[TIMER_SETTING_END] = {
        [TIMER_PERIOD_NS] = timer_period_ns(options),
        [TIMER_STACK_SIZE] = polled_stack_size(options),
        [TIMER_RING_SIZE] = timer_ring_size(),
        [TIMER_CLOCK] = (uint64_t)config->clock,
        [TIMER_SECCOMP] = seccomp_level(status.text),
        [TIMER_LOADER_DEVICE] = loader.st_dev,
        [TIMER_LOADER_INODE] = loader.st_ino,
    };
    char *path = library_path(), *value = must_strdup(path ?: "");
    for (size_t i = TIMER_SETTING_END; i--;) {
        char *longer = must_format("%" PRIu64 ",%s", settings[i], value);
        free(value);
        value = longer;
    }
    if (path) {
        launch_environment_append(environment, "LD_PRELOAD", path);
        launch_environment_set(environment, TIMER_VARIABLE, value);
    }
    free(value);
    free(path);
}
