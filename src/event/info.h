/* What is known about a recording as a whole. It owns its strings, which may be NULL. */
#pragma once

#include <stdint.h>

#include "base/vec.h"
#include "event/clock.h"
#include "event/traced_module.h"

struct recording_info {
    char *recorder; /* Its name and version. */
    char *host, *kernel, *architecture, *cpu_model;
    uint64_t cpu_count;

    char *target;  /* The command line, or the name of the process attached to. */
    char *program; /* The same with no folder and no arguments. Read it with info_program(). */
    uint64_t target_pid;

    char *clock;
    struct clock_pair wall; /* The other clock is CLOCK_REALTIME. */

    char *sampler; /* Its name, as --sampler takes it. */
    char *sample_event;
    uint64_t sample_hz, stack_size;
    uint64_t samples_kernel; /* 1 if time in the kernel was sampled too. */
    uint64_t state_tick_ns;  /* Thread states are right only to about this; 0 if they are exact. */
    uint64_t watches_quotas; /* 1 if throttling by a CPU quota would have been seen. */

    uint64_t began_ns; /* When recording began; before start_ns if history was dropped. */
    uint64_t start_ns, end_ns;
    char *dropped_by; /* "last" or "memory": the limit that dropped history. */

    /* Of a snapshot that triggers asked for. Earlier triggers belong to an earlier snapshot. */
    uint64_t triggers_from_ns;
    uint64_t severity_ns; /* The length of its longest trigger. */

    /* Of a numbered snapshot, so that --keep-slowest can go on after a restart. */
    char *series;   /* The program and the triggers. */
    uint64_t cause; /* A hash of the main cause, or 0. */

    char *outcome;         /* "exited" or "killed", for a launched command that has ended. */
    uint64_t outcome_code; /* Its exit status, or the signal. */

    VEC(char *) notes; /* What the recording lacks, and how to get it. */
    VEC(struct traced_module) traced_modules;
};

/* Each field with its key in a file. */
struct info_field {
    const char *key;
    size_t offset;
    bool is_text;
};

/* Ends with a NULL key. */
extern const struct info_field info_fields[];

static inline char **info_text(const struct recording_info *info, const struct info_field *field)
{
    return (void *)((char *)info + field->offset);
}

static inline uint64_t *info_number(const struct recording_info *info,
                                    const struct info_field *field)
{
    return (void *)((char *)info + field->offset);
}

/* Fills in the description of this machine. */
void info_describe_machine(struct recording_info *info);

/* What was recorded, for files that are meant to be shared: a program's arguments can hold secrets.
 * The caller frees it. NULL if it is not known. */
char *info_program(const struct recording_info *info);

/* Adds a note, unless it is there already. Returns whether it was new. */
bool info_add_note(struct recording_info *info, const char *note);

/* Copies it, in place of any that has its path. */
void info_set_traced_module(struct recording_info *info, const struct traced_module *module);

void info_copy(struct recording_info *copy, const struct recording_info *info);
void info_free(struct recording_info *info);
