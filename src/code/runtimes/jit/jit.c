/* Any JIT that publishes the names of the code it generates, in a perf map or a jitdump file. The
 * files are held open once found, so the names outlast both them and the process. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/say.h"
#include "base/units.h"
#include "code/runtimes/jit/jitdump.h"
#include "code/runtimes/jit/perf_map.h"
#include "code/runtimes/runtime.h"

/* A process's start is known to a tick, and a file's time is as coarse. */
#define FILE_TIME_SLACK_NS (20 * MILLISECOND)
#define NEW_FOR_NS (2 * SECOND)

/* A chain of forks must not keep every ancestor's names for ever. */
#define MOST_ANCESTORS 8

#define MAP_PATH_SIZE 40

struct jit {
    struct runtime runtime;
    struct process_identity identity;
    clockid_t clock;
    uint64_t created_ns, born_ns;
    struct jit *parent; /* A forked child also has the code that this had at `forked_ns`. */
    uint64_t forked_ns;
    unsigned ancestors;

    bool has_dump;              /* The recording thread's. */
    atomic_int offered_dump_fd; /* From the recording thread, which must not wait for the lock. */

    pthread_mutex_t lock; /* For the rest. */
    bool is_finished, has_refused_map;
    uint64_t read_at_ns;
    int map_fd, dump_fd;
    struct perf_map_position map_position;
    struct jitdump_position dump_position;
    struct jit_table map, dump;
};

/* Process ids come round again, and in containers they are the same every time. */
static bool is_left_over(const struct jit *jit, const struct stat *status)
{
    uint64_t written_ns =
        (uint64_t)status->st_mtim.tv_sec * SECOND + (uint64_t)status->st_mtim.tv_nsec;
    uint64_t age_ns = minus(clock_now_ns(CLOCK_BOOTTIME), jit->identity.born_boot_ns);
    return minus(clock_now_ns(CLOCK_REALTIME), written_ns) > age_ns + FILE_TIME_SLACK_NS;
}

static int open_map(const struct jit *jit, char path[MAP_PATH_SIZE])
{
    snprintf(path, MAP_PATH_SIZE, "/tmp/perf-%d.map", jit->identity.own_pid);
    return root_folder_open(jit->identity.root, path, LINK_REFUSE);
}

/* Opens the perf map if there is none yet, or if another has taken the place of a deleted one. */
static void find_map(struct jit *jit)
{
    struct stat status;
    if (!jit->identity.own_pid ||
        (jit->map_fd >= 0 && !fstat(jit->map_fd, &status) && status.st_nlink))
        return;
    char path[MAP_PATH_SIZE];
    int fd = open_map(jit, path);
    if (fd < 0)
        return;
    if (fstat(fd, &status) < 0 || is_left_over(jit, &status)) {
        close(fd);
    } else if (!jit_file_is_trusted(fd, jit->identity.user)) {
        if (!jit->has_refused_map)
            say("not using %s, which belongs to user %u while its process runs as user %u; "
                "change its owner to get names for generated code",
                path, status.st_uid, jit->identity.user);
        jit->has_refused_map = true;
        close(fd);
    } else {
        file_close(&jit->map_fd);
        jit->map_fd = fd;
        jit->map_position = (struct perf_map_position){0};
    }
}

static bool is_marker(const struct mapped_file *file, const struct module *module)
{
    return module->fd >= 0 && jitdump_is_marker(file->path);
}

/* The kernel's own mappings, such as [vsyscall], are in every process and are no JIT's. */
static bool may_be_generated(const struct mapped_file *file, const struct module *module)
{
    return !module->segments.count && !module->trampolines && !mapping_has_file(file) &&
           (file->path[0] != '[' || strncmp(file->path, "[anon", 5) == 0 ||
            strcmp(file->path, "[heap]") == 0);
}

/* Such as .NET's precompiled code, or a file of huge pages. */
static bool is_foreign_file(const struct mapped_file *file, const struct module *module)
{
    return mapping_has_file(file) && module->fd >= 0 && !module->machine && !module->trampolines;
}

/* Without a JIT's names, the file's own name and an offset say more than an address does. */
static bool publishes_names(const struct jit *jit)
{
    int fd = jit->has_dump ? -1 : open_map(jit, (char[MAP_PATH_SIZE]){0});
    struct stat status;
    bool has_map = fd >= 0 && fstat(fd, &status) == 0 && !is_left_over(jit, &status);
    file_close(&fd);
    return jit->has_dump || has_map;
}

static bool recognises_mapping(const struct mapped_file *file, const struct module *module)
{
    return is_marker(file, module) || may_be_generated(file, module) ||
           is_foreign_file(file, module);
}

static void start(struct runtime *runtime, const struct runtime_process *process,
                  struct runtime *forked_from, uint64_t forked_ns)
{
    struct jit *jit = (struct jit *)runtime, *parent = (struct jit *)forked_from;
    jit->identity = *process->identity;
    root_folder_retain(jit->identity.root);
    jit->clock = process->clock;
    jit->created_ns = clock_now_ns(jit->clock);
    /* CLOCK_MONOTONIC stands still during a suspend, so this errs towards the past. */
    jit->born_ns =
        minus(jit->created_ns,
              minus(clock_now_ns(CLOCK_BOOTTIME), jit->identity.born_boot_ns) + FILE_TIME_SLACK_NS);
    if (parent && parent->ancestors < MOST_ANCESTORS) {
        module_retain(forked_from->module);
        jit->parent = parent;
        jit->forked_ns = forked_ns;
        jit->ancestors = parent->ancestors + 1;
    }
    jit->offered_dump_fd = jit->map_fd = jit->dump_fd = -1;
    pthread_mutex_init(&jit->lock, NULL);
    find_map(jit);
}

static void close_jit(struct runtime *runtime)
{
    struct jit *jit = (struct jit *)runtime;
    if (jit->parent)
        module_release(jit->parent->runtime.module);
    identity_free(&jit->identity);
    file_close(&(int){jit->offered_dump_fd});
    file_close(&jit->map_fd);
    file_close(&jit->dump_fd);
    jit_table_free(&jit->map);
    jit_table_free(&jit->dump);
    pthread_mutex_destroy(&jit->lock);
}

static bool map(struct runtime *runtime, const struct runtime_process *process,
                const struct mapped_file *file, const struct module *module)
{
    struct jit *jit = (struct jit *)runtime;
    if (!is_marker(file, module))
        return may_be_generated(file, module) ||
               (is_foreign_file(file, module) && publishes_names(jit));
    if (jit_file_is_trusted(module->fd, process->identity->user)) {
        jit->has_dump = true;
        int replaced =
            atomic_exchange(&jit->offered_dump_fd, fcntl(module->fd, F_DUPFD_CLOEXEC, 0));
        file_close(&replaced);
    }
    return false;
}

static uint64_t size_of(int fd)
{
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;
}

static bool is_same_file(int a, int b)
{
    struct stat first, second;
    return a >= 0 && fstat(a, &first) == 0 && fstat(b, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static void read_files(struct jit *jit)
{
    uint64_t before_ns = clock_now_ns(jit->clock);
    find_map(jit);
    int offered = atomic_exchange(&jit->offered_dump_fd, -1);
    if (offered >= 0) {
        if (!is_same_file(jit->dump_fd, offered))
            jit->dump_position = (struct jitdump_position){0};
        file_close(&jit->dump_fd);
        jit->dump_fd = offered;
    }
    uint64_t map_size = size_of(jit->map_fd), dump_size = size_of(jit->dump_fd);
    struct jit_moment moment = {jit->read_at_ns, clock_now_ns(jit->clock)};
    jit->read_at_ns = before_ns;
    if (jit->map_fd >= 0)
        perf_map_read(jit->map_fd, map_size, &jit->map_position, &jit->map, moment);
    if (jit->dump_fd >= 0)
        jitdump_read(jit->dump_fd, dump_size, &jit->dump_position, &jit->dump,
                     &(struct jitdump_times){clock_correlate(CLOCK_MONOTONIC, jit->clock),
                                             jit->born_ns, moment});
}

/* A perf map has no times, so reading it often is what tells when an address was reused. */
static enum runtime_pace refresh(struct runtime *runtime)
{
    struct jit *jit = (struct jit *)runtime;
    if (jit->parent)
        refresh(&jit->parent->runtime);
    pthread_mutex_lock(&jit->lock);
    if (!jit->is_finished) {
        jit->is_finished = runtime->has_ended;
        read_files(jit);
    }
    bool is_active =
        jit->map_fd >= 0 || jit->dump_fd >= 0 || jit->read_at_ns < jit->created_ns + NEW_FOR_NS;
    enum runtime_pace pace = jit->is_finished ? RUNTIME_FINISHED
                             : is_active      ? RUNTIME_ACTIVE
                                              : RUNTIME_QUIET;
    pthread_mutex_unlock(&jit->lock);
    return pace;
}

/* The jitdump file has exact times, but is often written through a buffer and so lags the map. */
static struct jit_answer find(struct jit *jit, uint64_t address, uint64_t time_ns)
{
    struct jit_answer dumped = jit_table_find(&jit->dump, address, time_ns);
    struct jit_answer mapped = jit_table_find(&jit->map, address, time_ns);
    if (!dumped.function || dumped.is_early)
        return mapped;
    bool map_is_newer = mapped.function && !mapped.is_early && !mapped.is_unsure &&
                        mapped.function->loaded.after_ns > dumped.function->loaded.by_ns;
    return map_is_newer ? mapped : dumped;
}

static struct runtime_function name_in(struct jit *jit, uint64_t address, uint64_t time_ns,
                                       bool is_own)
{
    struct runtime_function name = {0};
    pthread_mutex_lock(&jit->lock);
    struct jit_answer answer = find(jit, address, time_ns);
    const struct jit_function *function = answer.function;
    if (function && !answer.is_unsure && *function->name && (is_own || !answer.is_early))
        name =
            (struct runtime_function){function->start, function->size, must_strdup(function->name)};
    pthread_mutex_unlock(&jit->lock);
    if (!jit->parent || (function && !answer.is_early))
        return name;
    struct runtime_function inherited = name_in(jit->parent, address, jit->forked_ns, false);
    if (!inherited.name)
        return name;
    free(name.name);
    return inherited;
}

static struct runtime_function name_at(struct runtime *runtime, uint64_t address, uint64_t time_ns)
{
    return name_in((struct jit *)runtime, address, time_ns, true);
}

static bool is_steady_in(struct jit_table *table, uint64_t address, struct range span,
                         bool may_be_early)
{
    struct jit_answer first = jit_table_find(table, address, span.start_ns);
    struct jit_answer last = jit_table_find(table, address, span.end_ns);
    return first.function == last.function && !first.is_unsure && !last.is_unsure &&
           (may_be_early || first.is_early == last.is_early);
}

static bool is_steady_at(struct runtime *runtime, uint64_t address, struct range span)
{
    struct jit *jit = (struct jit *)runtime;
    pthread_mutex_lock(&jit->lock);
    bool is_steady = is_steady_in(&jit->dump, address, span, !jit->parent) &&
                     is_steady_in(&jit->map, address, span, !jit->parent);
    pthread_mutex_unlock(&jit->lock);
    return is_steady;
}

const struct runtime_type jit_runtime = {
    .size = sizeof(struct jit),
    .module_path = JIT_PATH,
    .recognises_mapping = recognises_mapping,
    .start = start,
    .map = map,
    .refresh = refresh,
    .name = name_at,
    .is_steady = is_steady_at,
    .close = close_jit,
};
