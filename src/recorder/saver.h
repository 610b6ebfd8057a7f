/* Writes snapshots, tells the user, and runs --then: all on other threads, so that no disk,
 * terminal or command can hold up the recording. */
#pragma once

#include <stdatomic.h>

#include "base/worker.h"
#include "recorder/options.h"
#include "store/store.h"

struct saver {
    const struct record_options *options;
    struct worker *files, *dumps, *hooks;
    atomic_uint dumps_waiting;

    /* To be read only after saver_wait(). */
    struct rv_file last; /* The recording's own file, left open. */
    char *message;       /* What was said of it. */
    bool failed;
    struct error failure;
};

/* The saver takes the snapshot and the strings. */
struct save_job {
    struct snapshot *snapshot; /* NULL to finish the streamed file, which is `last`. */
    char *path;
    char *headline; /* What set it off, or NULL. */
    uint64_t triggers_from_ns;
    char *obsolete; /* A file to remove once this one is written, or NULL. */
    bool is_last, is_dump;
    int client; /* A control connection that waits for the result, or -1. */
};

void saver_open(struct saver *saver, const struct record_options *options);
void saver_submit(struct saver *saver, struct save_job job);

/* Writes to a descriptor that a client has opened, answers it, and closes both. */
void saver_dump(struct saver *saver, struct snapshot *snapshot, int fd, int client);

/* Says a line, in its turn. Takes the text. */
void saver_say(struct saver *saver, char *text);

/* Waits for the files. */
void saver_wait(struct saver *saver);

/* Adds how the command ended to the recording's own file. */
void saver_add_outcome(struct saver *saver, const struct recording_info *info);

/* Waits for the --then commands too. */
void saver_close(struct saver *saver);
