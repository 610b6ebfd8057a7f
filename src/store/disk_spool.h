/* The window on disk, for --spool: a folder of segments, each an .rv file without horizons. The
 * oldest are removed as the window moves on. A thread of the spool's own writes and syncs them, and
 * what the disk cannot take is dropped, so recording never waits for it. */
#pragma once

#include "base/error.h"
#include "store/chunk.h"

struct disk_spool;

/* Makes the folder if need be. What an earlier run left there moves to a folder inside it. */
struct disk_spool *disk_spool_open(const char *path, uint64_t limit_bytes, uint64_t last_ns,
                                   struct error *err);

/* The calls that add to it must all come from one thread. They take references of their own. */

/* Each segment begins with all the definitions and the latest description, which is an RV_INFO
 * record. Nothing is written until there is one. A NULL definition forgets the key. */
void disk_spool_describe(struct disk_spool *spool, struct chunk *description);
void disk_spool_define(struct disk_spool *spool, const char *format, uint64_t key,
                       struct chunk *definition);

/* Takes a chunk or a raw block. */
void disk_spool_add(struct disk_spool *spool, struct chunk *chunk);

/* Writes and syncs what has been added. History before `keep_from_ns` may go. */
void disk_spool_commit(struct disk_spool *spool, uint64_t keep_from_ns);

/* Returns once the disk has all that was committed. */
void disk_spool_wait(struct disk_spool *spool);

/* The errno of the first write that failed, or 0. It is EBUSY if the disk fell behind. */
int disk_spool_error(const struct disk_spool *spool);

/* Marks the recording as complete, and waits for the disk. Accepts NULL. */
void disk_spool_close(struct disk_spool *spool);
