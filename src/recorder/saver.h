/* Names and writes snapshots, tells the user, and runs --then: all on other threads, so that no
 * disk, terminal or command can hold up the recording. A snapshot that cannot be written is
 * explained all the same, and is held in memory until it can be. */
#pragma once

#include <stdatomic.h>

#include "base/worker.h"
#include "recorder/options.h"
#include "recorder/series.h"
#include "store/store.h"

/* Which file a snapshot goes to. Each of the first three is a series. */
enum save_kind { SAVE_NUMBERED, SAVE_CRASH, SAVE_DUMP, SAVE_OWN /* The one that -o names. */ };

/* The saver takes the snapshot and the headline. */
struct save_job {
    enum save_kind kind;
    struct snapshot *snapshot;
    char *headline; /* What set it off, or NULL. */
    uint64_t id;    /* A later job with the same id, unless that is 0, replaces this one's file. */
    bool is_early;  /* Such a job will come. */
    int client;     /* A control connection that waits for the result, or -1. */
    bool caught_nothing; /* Though it had triggers. */
};

struct saver {
    const struct record_options *options;
    struct worker *files, *dumps, *hooks;

    /* For any thread to read. */
    atomic_uint jobs_waiting, dumps_waiting, hooks_waiting;
    atomic_uint held_count; /* Of the snapshots that are to be tried again. */
    _Atomic uint64_t numbered_count;
    _Atomic uint64_t threshold_ns; /* See series_threshold_ns(). */
    _Atomic uint64_t analysis_ns;  /* CPU time that finding causes took, until it is collected. */

    /* The recording thread's. */
    uint64_t retried_at_ns, retry_delay_ns;

    /* The saving thread's. Others may read them only after saver_wait(). */
    char *series_name;
    struct series series[SAVE_OWN];
    VEC(struct work *) held;
    struct rv_file own; /* Left open. */
    bool own_has_outcome;
    char *message; /* What was said of the last file. */
    bool failed;
    struct error failure;
};

/* `series_name` tells this recorder's numbered files from those of other programs or triggers. The
 * saver takes it. */
void saver_open(struct saver *saver, const struct record_options *options, char *series_name);
void saver_submit(struct saver *saver, struct save_job job);

/* Whether so many snapshots are waiting for a slow disk that no more should be taken for now. */
bool saver_is_behind(const struct saver *saver);

/* If it is time to, tries the held snapshots again, and looks for room in a full series. */
void saver_tick(struct saver *saver, uint64_t now_ns);

/* Tells of the streamed file, which is `own` and is complete. Takes the headline. */
void saver_announce_stream(struct saver *saver, char *headline, uint64_t triggers_from_ns);

/* Writes to a descriptor that a client has opened, answers it, and closes both. */
void saver_dump(struct saver *saver, struct snapshot *snapshot, int fd, int client);

/* Says a line, in its turn. Takes the text. */
void saver_say(struct saver *saver, char *text);

/* Waits for the files. */
void saver_wait(struct saver *saver);

/* Tries the held snapshots for the last time, puts those that fail in a temporary folder, and
 * waits. */
void saver_finish(struct saver *saver);

/* Adds how the command ended to the recording's own file, if that lacks it. */
void saver_add_outcome(struct saver *saver, const struct recording_info *info);

/* Waits for the --then commands too. */
void saver_close(struct saver *saver);
