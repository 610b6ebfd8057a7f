/* The report on many snapshots: their spikes, grouped by cause. */
#pragma once

#include <stdio.h>

#include "analysis/causes/rows.h"

/* One snapshot. Text and stacks belong to the triage's catalog. */
struct snapshot {
    const char *file;
    const char *refusal; /* Why it was skipped, or NULL. */
    const char *summary; /* NULL if it has no trigger. */
    const char *trigger_kind, *trigger_name;
    struct args labels;
    uint64_t start_ns, dur_ns, unix_ns;
    uint64_t key; /* See spike_key(). */
    struct cause cause;
    uint32_t trigger_function;
    pid_t tid;
    uint64_t triggers_from_ns, end_ns; /* As its description has them. */
    bool is_repeat;                    /* Its spike is counted in another file. */
};

struct cause_group {
    struct cause cause;                     /* What its snapshots' causes have in common. */
    const char *kind;                       /* The cause's, or that of a trigger with no length. */
    VEC(const struct snapshot *) snapshots; /* The longest first. */
    uint64_t first_unix_ns, last_unix_ns;
};

struct triage {
    struct catalog *catalog;
    VEC(struct snapshot) snapshots;   /* In the order of the paths. */
    VEC(struct cause_group) groups;   /* The most snapshots first. */
    size_t read_count;                /* Those that were not skipped. */
    size_t quiet_count, repeat_count; /* Of them, those with no trigger, and the repeats. */
    uint64_t first_unix_ns, last_unix_ns;
};

/* Reads each file, on every CPU. One that is damaged or no recording gets a refusal. */
struct triage triage_find(char *const *paths, size_t count);
void triage_free(struct triage *triage);

void triage_print(const struct triage *triage, FILE *out);
void triage_print_json(const struct triage *triage, FILE *out);
