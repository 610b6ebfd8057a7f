#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/say.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "code/process/module_cache.h"
#include "input/input.h"
#include "target/roots.h"
#include "trigger/points/listing.h"

#define SAMPLING_TIME "1s"
#define NAME_COLUMNS 48

struct settings {
    const char *process;
    bool as_json;
};

static const struct option_spec options[] = {
    {'p', "pid", "PID|NAME", OPTION_TEXT, offsetof(struct settings, process),
     "A running process, which is sampled for a second"},
    {0, "json", NULL, OPTION_FLAG, offsetof(struct settings, as_json), "Print JSON"},
    {0},
};

struct scan {
    struct listing *listing;
    struct module_cache *modules;
    struct map seen;
    pid_t pid;
    const struct catalog *catalog;
};

static void take_mapping(void *context, const struct mapped_file *file)
{
    struct scan *scan = context;
    struct module *module = module_cache_get(scan->modules, scan->pid, file);
    if (module->fd >= 0 && module->path[0] == '/' && !map_number(&scan->seen, (uintptr_t)module))
        listing_add_module(scan->listing, module, false);
    map_set_number(&scan->seen, (uintptr_t)module, 1);
}

static void take_event(void *context, const struct event *event)
{
    const struct scan *scan = context;
    if (event->type == EVENT_SAMPLE)
        listing_add_sample(scan->listing, scan->catalog, event->stack);
}

/* `record` runs as a program of its own, since it takes over signals and the terminal. */
static bool record_briefly(pid_t pid, int fd)
{
    char *id = must_format("%d", pid);
    char *words[] = {"rearview", "record", "-p", id, "-d", SAMPLING_TIME, "-o", "-", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child;
    int status = -1;
    if (posix_spawn(&child, "/proc/self/exe", &actions, NULL, words, environ) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    free(id);
    return status == 0;
}

static void add_samples(struct scan *scan)
{
    struct error err;
    int fd = file_open_scratch(&err);
    struct input *input =
        fd >= 0 && record_briefly(scan->pid, fd) ? input_open_fd(fd, "samples", &err) : NULL;
    scan->catalog = input ? input->catalog : NULL;
    if (!input || input_read(input, (struct sink){take_event, scan}, &err) < 0)
        say("process %d could not be sampled, so its points are in the order of their names; "
            "`rearview record -p %d` says why",
            scan->pid, scan->pid);
    if (input)
        input_close(input);
    file_close(&fd);
}

static int add_process(struct listing *listing, const char *process, struct error *err)
{
    struct roots roots = {.pidfd = -1, .gate = -1};
    int result = roots_find(&roots, process, err);
    struct scan scan = {.listing = listing, .modules = module_cache_new(), .pid = roots.pid};
    if (result == 0 && !procfs_mappings(scan.pid, take_mapping, &scan))
        result = error_set(
            err, "cannot read the mappings of process %d; run as its user or as root", scan.pid);
    if (result == 0)
        add_samples(&scan);
    map_free(&scan.seen);
    module_cache_free(scan.modules);
    roots_close(&roots);
    return result;
}

static int add_file(struct listing *listing, const char *path, struct error *err)
{
    int fd = file_open_regular(path);
    if (fd < 0)
        return error_set(err, "cannot open %s: %m; give a program's path, or -p for a process",
                         path);
    char *whole = realpath(path, NULL);
    struct module *module = module_new(whole ?: path, fd);
    bool has_code = module->segments.count;
    if (has_code)
        listing_add_module(listing, module, true);
    module_release(module);
    free(whole);
    return has_code ? 0 : error_set(err, "%s is not an ELF program or library", path);
}

static void print_json(const struct listing *listing)
{
    struct json json = {.out = stdout};
    json_open(&json, NULL, '{');
    json_number(&json, "samples", listing->sample_count);
    json_open(&json, "points", '[');
    vec_each (point, &listing->points) {
        json_open(&json, NULL, '{');
        json_string(&json, "name", point->name);
        json_string(&json, "kind", point->is_probe ? "usdt" : "function");
        json_string(&json, "module", point->module);
        json_number(&json, "places", MAX(point->place_count, 1));
        json_number(&json, "samples", point->sample_count);
        if (point->is_probe) {
            json_number(&json, "arguments", point->argument_count);
            json_bool(&json, "semaphore", point->has_semaphore);
        }
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
    json_end_line(&json);
}

/* A name is never shortened, since it is there to be copied. */
static void print_text(const struct listing *listing)
{
    vec_each (point, &listing->points) {
        size_t used = text_print(stdout, point->name, SIZE_MAX);
        printf("%*s  ", (int)minus(NAME_COLUMNS, used), "");
        if (point->sample_count)
            printf("%5.1f%%  ",
                   100.0 * (double)point->sample_count / (double)listing->sample_count);
        else if (listing->sample_count)
            printf("%8s", "");
        text_print(stdout, point->module, SIZE_MAX);
        if (point->argument_count)
            printf(", %u argument%s", point->argument_count, plural(point->argument_count));
        if (point->place_count > 1)
            printf(", %u places", point->place_count);
        puts(point->has_semaphore ? ", semaphore" : "");
    }
}

static int run(void *context, char **operands, struct error *err)
{
    const struct settings *settings = context;
    const char *file = settings->process || !*operands ? NULL : *operands++;
    if (!settings->process && !file)
        return error_usage(err, "give a program's file, or -p and a process");
    if (operands[0] && operands[1])
        return error_usage(err, "give either -p or a file, and then at most one pattern");
    struct listing listing = {.pattern = *operands};
    int result =
        file ? add_file(&listing, file, err) : add_process(&listing, settings->process, err);
    listing_sort(&listing);
    if (result == 0 && settings->as_json)
        print_json(&listing);
    else if (result == 0 && listing.points.count)
        print_text(&listing);
    else if (result == 0 && listing.pattern)
        result = error_set(err, "no function or probe matches '%s'", listing.pattern);
    else if (result == 0)
        result = error_set(err, "it has no symbols and no probes; --on-stall needs neither");
    listing_free(&listing);
    return result;
}

const struct command points_command = {
    .name = "points",
    .operands = "[FILE] [PATTERN]",
    .summary = "List the functions and probes that triggers can name",
    .examples = "  rearview points -p postgres\n"
                "  rearview points /usr/lib/postgresql/15/bin/postgres 'usdt:*query*'\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .max_operands = 2,
    .run = run,
};
