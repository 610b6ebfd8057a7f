#include "cli/record_scope.h"

#include <pwd.h>

#include "base/units.h"
#include "source/perf/rings/plan.h"
#include "target/cgroups.h"

#define SMALLEST_STACK 256
#define LARGEST_STACK (64 * KIB)
#define MAX_READERS 1024

static void split_words(const struct option_texts *texts, struct scope_storage *storage)
{
    for (size_t i = 0; i < texts->count; i++) {
        char *copy = must_strdup(texts->items[i]), *rest = copy;
        for (const char *word; (word = strtok_r(NULL, ",", &rest));) {
            word += strspn(word, " ");
            vec_push(&storage->words, must_strdup(word));
        }
        free(copy);
    }
}

static int find_user(const char *text, uid_t *uid, struct error *err)
{
    uint64_t number;
    const struct passwd *user = getpwnam(text);
    if (!user && (parse_count(text, &number, err) < 0 || number >= UINT32_MAX))
        return error_set(err, "no such user: %s; give --uid a login name or a number", text);
    *uid = user ? user->pw_uid : (uid_t)number;
    return 0;
}

static int choose_wide_scope(const struct scope_settings *settings, struct scope *scope,
                             struct scope_storage *storage, struct error *err)
{
    if (settings->user) {
        scope->kind = SCOPE_USER;
        storage->name = must_format("user %s", settings->user);
        return find_user(settings->user, &scope->uid, err);
    }
    if (settings->cpus && !cpu_list_parse(settings->cpus, &storage->cpus))
        return error_usage(err, "'%s' is not a list of CPUs; give one such as 0,4-7",
                           settings->cpus);
    scope->cpus = storage->cpus;
    scope->kind = settings->cgroup ? SCOPE_CGROUP : SCOPE_SYSTEM;
    storage->name =
        must_format("%s%s%s%s", settings->cgroup ? "cgroup " : "the system", settings->cgroup ?: "",
                    !settings->cpus          ? ""
                    : scope->cpus.count == 1 ? " on CPU "
                                             : " on CPUs ",
                    settings->cpus ?: "");
    if (settings->cgroup)
        scope->cgroup = storage->cgroup = cgroup_folder(settings->cgroup, err);
    return settings->cgroup && !scope->cgroup ? -1 : 0;
}

static int choose_scope(const struct scope_settings *settings, struct record_options *record,
                        struct scope_storage *storage, struct error *err)
{
    bool on_cpus = settings->all_cpus || settings->cpus || settings->cgroup;
    int chosen =
        on_cpus + !!settings->user + !!settings->processes.count + !!settings->threads.count;
    if (chosen > 1)
        return error_usage(err, "give only one of -p, -t, --uid, and -a, -C or --cgroup");
    split_words(&settings->processes, storage);
    split_words(&settings->threads, storage);
    if ((settings->processes.count || settings->threads.count) && record->command)
        return error_usage(err, "give either %s or a command, not both; -d sets how long to record",
                           settings->threads.count ? "-t" : "-p");
    bool is_wide = on_cpus || settings->user;
    bool has_target = is_wide || storage->words.count || record->command;
    if (!has_target && !record->source.i915.metric_set)
        return error_usage(
            err, "say what to record: -- COMMAND, -p PID or NAME, -t TID, --uid, --cgroup or -a");
    vec_push(&storage->words, NULL);
    record->attach = storage->words.items;
    record->source.scope.kind = settings->threads.count ? SCOPE_THREADS : SCOPE_PROCESSES;
    int result = is_wide ? choose_wide_scope(settings, &record->source.scope, storage, err) : 0;
    if (!has_target) {
        record->source.scope.kind = SCOPE_NONE;
        storage->name = must_strdup("the Intel GPU");
    }
    record->scope_name = storage->name;
    return result;
}

static int choose_stack_size(const char *text, uint64_t *size, struct error *err)
{
    if (parse_size(text ?: "32K", size, err) < 0)
        return error_usage(err, "--stack-size: %s", err->text);
    if (*size && (*size < SMALLEST_STACK || *size > LARGEST_STACK))
        return error_usage(err,
                           "--stack-size must be 0, or from 256 bytes to 64K, which is the "
                           "kernel's limit, not '%s'",
                           text);
    return 0;
}

static int choose_buffers(const struct scope_settings *settings, struct source_config *config,
                          struct error *err)
{
    struct buffer_options *buffers = &config->buffers;
    if (settings->per_core && settings->per_thread)
        return error_usage(err, "give either --per-core or --per-thread, not both");
    if (settings->per_core && config->scope.kind == SCOPE_THREADS)
        return error_usage(
            err,
            "--per-core is for processes and wider scopes; with -t each thread has its own buffer");
    if (settings->per_thread && scope_is_whole_cpus(&config->scope))
        return error_usage(err,
                           "--per-thread does not go with -a, -C or --cgroup, which record by CPU");
    buffers->mode = settings->per_thread || config->scope.kind == SCOPE_THREADS ? BUFFERS_PER_THREAD
                                                                                : BUFFERS_PER_CORE;
    buffers->is_mode_given = settings->per_core || settings->per_thread;
    if (!settings->buffer_size)
        return 0;
    if (parse_size(settings->buffer_size, &buffers->size_bytes, err) < 0)
        return error_usage(err, "--buffer-size: %s", err->text);
    if (buffer_size_check(SAMPLE_BUFFER_WORDS, buffers->size_bytes, settings->buffer_size,
                          plan_smallest_buffer(config->stack_size), err) < 0)
        return error_usage(err, "%s; it must hold several samples, each a little over --stack-size",
                           err->text);
    return 0;
}

static int check_readers(const char *choice, struct error *err)
{
    uint64_t count;
    if (!choice || strcmp(choice, "cpu") == 0 || strcmp(choice, "package") == 0 ||
        (parse_count(choice, &count, err) == 0 && count >= 1 && count <= MAX_READERS))
        return 0;
    return error_usage(err, "--threads takes cpu, package or a number from 1 to %d, not '%s'",
                       MAX_READERS, choice);
}

int scope_from_settings(const struct scope_settings *settings, struct record_options *record,
                        struct scope_storage *storage, struct error *err)
{
    struct source_config *config = &record->source;
    if (choose_stack_size(settings->stack_size, &config->stack_size, err) < 0 ||
        check_readers(config->reader_threads, err) < 0 ||
        choose_scope(settings, record, storage, err) < 0)
        return -1;
    return choose_buffers(settings, config, err);
}

void scope_storage_free(struct scope_storage *storage)
{
    vec_each (word, &storage->words)
        free(*word);
    vec_free(&storage->words);
    vec_free(&storage->cpus);
    free(storage->cgroup);
    free(storage->name);
}
