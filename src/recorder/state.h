/* The state of one recording, shared by the recorder's own files. */
#pragma once

#include "control/server.h"
#include "recorder/exits.h"
#include "recorder/saver.h"
#include "recorder/signals.h"
#include "recorder/terminal.h"
#include "store/disk_spool.h"
#include "target/roots.h"
#include "trigger/pending.h"

/* A snapshot that no more triggers can join, and that has yet to be saved for the last time. */
struct closed_snapshot {
    struct pending pending;
    enum save_kind kind;
    uint64_t id;
    uint64_t save_at_ns;    /* When to save it although a span is still open. */
    struct snapshot *early; /* What was saved then, or NULL. */
};

struct snapshots {
    struct pending pending;
    VEC(struct closed_snapshot) closed;
    uint64_t last_id;
    uint64_t paid_until_ns; /* No mild snapshot is taken before then. */
    bool has_flushed;       /* In this round of the loop. */
    bool has_own;           /* A trigger has taken the file that -o names. */
};

struct crashes {
    struct exits *exits;
    struct pending pending; /* Those that have yet to be saved. */
    char *first;            /* What happened to the first of them. */
    bool has_fault;         /* Not all of them were merely killed. */
    uint64_t count, saved_at_ns;
    uint64_t file_counts[2]; /* By `has_fault`. */
};

struct recorder {
    const struct record_options *options;
    struct source_config config;
    struct source_host host;
    struct recording_info info;

    struct signals signals;
    struct roots roots;
    struct target *target;
    struct terminal terminal;
    struct control_server control;
    struct channel *channel; /* NULL once the sources are closed. */
    VEC(struct source *) sources;
    struct store *store;
    struct disk_spool *spool; /* Or NULL. */
    struct saver saver;

    struct triggers *triggers;
    struct snapshots snapshots;
    struct crashes crashes;
    uint64_t trigger_count, loss_count;
    uint64_t mark_count, first_mark_ns;

    uint64_t now_ns;       /* The store has everything up to here. */
    uint64_t check_at_ns;  /* When to check the sources, if that could not be done at the start. */
    uint64_t suspended_ns; /* How long the machine is known to have been suspended. */
    bool wants_dump;       /* A source has asked for one. */
    bool expects_gpu;
    bool has_spool_failed;
    bool trigger_failed; /* One could not be armed. */
    bool is_stopping;
    VEC(int) stoppers; /* The clients that asked for that, and wait for the result. */
};

/* start.c: from the options to a running recording. */

int start_recording(struct recorder *recorder, struct error *err);
int check_sources(struct recorder *recorder, struct error *err);
const char *target_name(const struct recorder *recorder);

/* history.c: what goes into the store, and what comes out. */

void history_open(struct recorder *recorder);

/* `thoroughly` is for just before a snapshot. */
void history_drain(struct recorder *recorder, bool thoroughly);

/* The recording's description up to now. It shares the recorder's strings. */
struct recording_info history_info(const struct recorder *recorder);

/* Where a snapshot for these triggers, of which there may be none, would start if the memory limit
 * allowed. */
uint64_t history_start_ns(const struct recorder *recorder, const struct pending *pending);

/* `earlier` is NULL, or as for store_snapshot_again(). */
struct snapshot *history_snapshot(struct recorder *recorder, const struct pending *pending,
                                  struct snapshot *earlier);

/* Takes the dump that a source has asked for, if any. */
void history_serve_dump(struct recorder *recorder);

/* snapshots.c: from triggers to the saver. */

/* Takes EVENT_TRIGGER and EVENT_TRIGGER_END. */
void snapshots_add_trigger(struct recorder *recorder, const struct event *event);

/* The earliest start among the snapshots that may yet be taken. */
uint64_t snapshots_start_ns(const struct recorder *recorder);

/* Takes the snapshots that are due, and ends the recording once it has all that it needs. */
void snapshots_serve(struct recorder *recorder);
bool snapshots_are_waiting(const struct recorder *recorder);

/* Hands the saver what is to be written now that the recording is over. */
void snapshots_save_last(struct recorder *recorder, bool target_may_have_failed);
void snapshots_free(struct snapshots *snapshots);

/* crashes.c: from the deaths of recorded processes to the saver. */

void crashes_open(struct recorder *recorder);

/* Each saves the pending crashes: the first when they are due, and the second at once. */
void crashes_serve(struct recorder *recorder);
void crashes_save(struct recorder *recorder);

/* What happened to the pending ones, of which there must be some. The caller frees it. */
char *crashes_headline(const struct crashes *crashes);
void crashes_free(struct crashes *crashes);

/* requests.c: what users ask of a running recorder. */

/* Returns what to tell the user, for the caller to free. */
char *request_mark(struct recorder *recorder, const char *name, uint64_t time_ns);

/* `client` and `fd` may each be -1. */
void request_dump(struct recorder *recorder, int client, int fd);

/* A handler for the control server. */
void request_handle(void *context, const struct control_request *request);

/* Brings the terminal's status line up to date. */
void request_status_line(struct recorder *recorder);
