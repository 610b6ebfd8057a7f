/* The options of `record` that say what is recorded. */
#pragma once

#include "cli/command.h"
#include "recorder/options.h"

/* As the user typed them. */
struct scope_settings {
    struct option_texts processes, threads;
    bool all_cpus;
    const char *cpus, *cgroup, *user;
};

/* What the options point into. */
struct scope_storage {
    VEC(char *) words;
    struct pid_list cpus;
    char *cgroup, *name;
};

/* The command and the sources are chosen already. Free the storage even on failure. */
int scope_from_settings(const struct scope_settings *settings, struct record_options *record,
                        struct scope_storage *storage, struct error *err);
void scope_storage_free(struct scope_storage *storage);
