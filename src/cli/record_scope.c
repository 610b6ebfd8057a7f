#include "cli/record_scope.h"

#include <pwd.h>

#include "base/units.h"
#include "target/cgroups.h"

#define SPACES " \t\r\n"

/* pidof puts spaces between ids, and pgrep line ends. A name can have a space in it. */
static void split_words(const struct option_texts *texts, struct scope_storage *storage)
{
    for (size_t i = 0; i < texts->count; i++) {
        char *copy = must_strdup(texts->items[i]), *rest = copy;
        for (char *word; (word = strtok_r(NULL, ",\r\n", &rest));) {
            word += strspn(word, SPACES);
            for (size_t size = strlen(word); size && strchr(SPACES, word[size - 1]);)
                word[--size] = '\0';
            const char *gaps = word[strspn(word, "0123456789" SPACES)] ? "" : SPACES;
            for (const char *part; (part = strtok_r(NULL, gaps, &word));)
                vec_push(&storage->words, must_strdup(part));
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

/* With no threads to record, only the sources of devices are left. */
static int choose_devices(struct source_config *config, struct scope_storage *storage,
                          struct error *err)
{
    const struct source_type *device = NULL;
    bool wants_threads = false;
    for (size_t i = config->sources.count; i--;) {
        const struct source_type *type = config->sources.items[i].type;
        device = type->device ? type : device;
        wants_threads |= !type->device && type->is_wanted;
        if (!type->device)
            vec_remove(&config->sources, i, 1);
    }
    if (!device)
        return error_usage(
            err, "say what to record: -- COMMAND, -p PID or NAME, -t TID, --uid, --cgroup or -a");
    if (wants_threads)
        return error_usage(err, "only --%s records without a target; give -- COMMAND or -p",
                           device->options->name);
    config->scope.kind = SCOPE_NONE;
    storage->name = must_strdup(device->device);
    return 0;
}

int scope_from_settings(const struct scope_settings *settings, struct record_options *record,
                        struct scope_storage *storage, struct error *err)
{
    bool on_cpus = settings->all_cpus || settings->cpus || settings->cgroup;
    int chosen =
        on_cpus + !!settings->user + !!settings->processes.count + !!settings->threads.count;
    if (chosen > 1)
        return error_usage(err, "give only one of -p, -t, --uid, and -a, -C or --cgroup");
    split_words(&settings->processes, storage);
    split_words(&settings->threads, storage);
    if ((settings->processes.count || settings->threads.count) && record->source.command)
        return error_usage(err, "give either %s or a command, not both; -d sets how long to record",
                           settings->threads.count ? "-t" : "-p");
    bool is_wide = on_cpus || settings->user;
    bool has_target = is_wide || storage->words.count || record->source.command;
    vec_push(&storage->words, NULL);
    record->attach = storage->words.items;
    record->source.scope.kind = settings->threads.count ? SCOPE_THREADS : SCOPE_PROCESSES;
    int result = is_wide ? choose_wide_scope(settings, &record->source.scope, storage, err) : 0;
    if (!has_target)
        result = choose_devices(&record->source, storage, err);
    record->scope_name = storage->name;
    return result;
}

void scope_storage_free(struct scope_storage *storage)
{
    vec_free_objects(&storage->words);
    vec_free(&storage->cpus);
    free(storage->cgroup);
    free(storage->name);
}
