/* The state of one recording, shared by the recorder's own files. */
#pragma once

#include "control/server.h"
#include "recorder/saver.h"
#include "recorder/series.h"
#include "recorder/signals.h"
#include "recorder/terminal.h"
#include "target/roots.h"
#include "trigger/pending.h"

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
    struct saver saver;

    struct triggers *triggers;
    struct pending pending;
    struct series series;
    uint64_t trigger_count, loss_count;
    uint64_t mark_count, first_mark_ns;

    uint64_t now_ns;      /* The store has everything up to here. */
    uint64_t check_at_ns; /* When to check the sources, if that could not be done at the start. */
    bool wants_dump;      /* A source has asked for one. */
    bool expects_gpu;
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

/* Where a snapshot taken now would start, if the memory limit allowed. */
uint64_t history_start_ns(const struct recorder *recorder);

struct snapshot *history_snapshot(struct recorder *recorder);

/* Takes the dump that a source has asked for, if any. */
void history_serve_dump(struct recorder *recorder);

/* Takes the pending snapshot if it is due, or else ends the recording if that is all it needs. */
void history_serve_triggers(struct recorder *recorder);

/* Hands the saver what is to be written now that the recording is over. */
void history_save_last(struct recorder *recorder, bool target_may_have_failed);

/* requests.c: what users ask of a running recorder. */

/* Returns what to tell the user, for the caller to free. */
char *request_mark(struct recorder *recorder, const char *name, uint64_t time_ns);

/* `client` and `fd` may each be -1. */
void request_dump(struct recorder *recorder, int client, int fd);

/* A handler for the control server. */
void request_handle(void *context, const struct control_request *request);

/* Brings the terminal's status line up to date. */
void request_status_line(struct recorder *recorder);
