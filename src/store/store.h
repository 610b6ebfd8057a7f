/* Where a recording's events go. They are gathered into chunks, and a background thread seals those
 * into the window and, when streaming, into a file. Nothing here makes the caller wait for a disk.
 * All calls come from the recording thread, except those on a snapshot. */
#pragma once

#include "event/event.h"
#include "event/info.h"
#include "event/raw.h"
#include "store/format.h"

struct store;

struct store *store_new(uint64_t now_ns, uint64_t last_ns, uint64_t memory_bytes);
void store_free(struct store *store);

/* From now on, also appends every chunk to the file. The descriptor stays the caller's. */
void store_stream_to(struct store *store, int fd, const struct recording_info *info);

/* Also keeps the window in the spool, which stays the caller's and must outlive the store. Call it
 * before anything is added. The spool gets its description from store_stream_info(). */
struct disk_spool;
void store_spool_to(struct store *store, struct disk_spool *spool);

/* Appends new information to the streamed file and to the spool, where there is one. */
void store_stream_info(struct store *store, const struct recording_info *info);

/* The errno of the write that stopped the stream, or 0. */
int store_stream_error(const struct store *store);

/* Completes the streamed file, and waits for that. */
void store_stream_finish(struct store *store, const struct recording_info *info);

/* Hands the spool the last events and the final description, and waits for that. */
void store_spool_finish(struct store *store, const struct recording_info *info);

/* The thread stream takes its events in time order; the others, in any. */
void store_add(struct store *store, enum rv_stream stream, const struct event *event);

/* These copy the bytes. The first returns false if the block is too large, or if the sealing thread
 * is too far behind. The last drops all the blocks of a format. */
bool store_keep_block(struct store *store, const struct raw_block *block);
void store_define(struct store *store, const struct raw_definition *definition);
void store_drop_blocks(struct store *store, const char *format);

/* Says that every event up to `now_ns` has been added, and that history before `keep_from_ns` may
 * go. */
void store_advance(struct store *store, uint64_t now_ns, uint64_t keep_from_ns);

struct store_usage {
    uint64_t whole_from_ns; /* Nothing since has been dropped. */
    size_t size_bytes;
};

struct store_usage store_usage(const struct store *store);

/* The history from one time to another. It stays whole while recording goes on. */
struct snapshot;

/* Returns at once. `info` has the range wanted, which must end at the last store_advance(). */
struct snapshot *store_snapshot(struct store *store, const struct recording_info *info);

/* The same, but it also has whatever events `earlier` has, unless that is NULL. So it has the start
 * of a stall that has outlasted the memory limit. */
struct snapshot *store_snapshot_again(struct store *store, const struct recording_info *info,
                                      struct snapshot *earlier);

/* Each of these waits until the snapshot is ready. */

/* Its description, which may be added to before it is written. */
struct recording_info *snapshot_info(struct snapshot *snapshot);
size_t snapshot_size(struct snapshot *snapshot);

/* On failure, errno says why. */
int snapshot_write(struct snapshot *snapshot, int fd);

/* Snapshots are counted by reference. Freeing NULL does nothing. */
struct snapshot *snapshot_retain(struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);
