#include "store/disk_spool.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output.h"
#include "base/worker.h"
#include "store/raw_history.h"
#include "store/record.h"
#include "store/spool_folder.h"

#define SEGMENTS_PER_WINDOW 8
#define SHORTEST_SEGMENT_NS SECOND

/* More stretches than this do not wait for the disk, however small they are. */
#define MAX_WAITING 256

struct spooled_segment {
    uint64_t number, size_bytes;
    struct range span; /* Of its chunks and blocks. */
};

/* What one commit writes. */
struct stretch {
    struct disk_spool *spool;
    struct window records;
    struct window preamble; /* The description and the definitions, as they stood. */
    uint64_t keep_from_ns;
};

struct disk_spool {
    uint64_t limit_bytes, segment_ns;
    struct worker *writer;
    atomic_size_t waiting_bytes, waiting_count;
    atomic_int error;

    /* The adding thread's. */
    struct chunk *description;
    struct raw_history definitions;
    struct window records; /* Since the last commit. */

    /* The writing thread's. */
    int folder, marker, fd; /* `fd` is the last segment's, or -1 if that is closed. */
    VEC(struct spooled_segment) segments;
    uint64_t last_number, size_bytes, preamble_bytes;
    const char *dropped_by, *told_dropped_by;
};

struct disk_spool *disk_spool_open(const char *path, uint64_t limit_bytes, uint64_t last_ns,
                                   struct error *err)
{
    int marker, folder = spool_folder_take(path, &marker, err);
    if (folder < 0) {
        file_close(&marker);
        return NULL;
    }
    struct disk_spool *spool = must_calloc(1, sizeof *spool);
    spool->limit_bytes = limit_bytes;
    spool->segment_ns = MAX(last_ns / SEGMENTS_PER_WINDOW, SHORTEST_SEGMENT_NS);
    spool->folder = folder;
    spool->marker = marker;
    spool->fd = -1;
    spool->writer = worker_new("rearview-spool");
    return spool;
}

static void fail(struct disk_spool *spool, int cause)
{
    atomic_compare_exchange_strong(&spool->error, &(int){0}, cause);
}

static void remove_oldest(struct disk_spool *spool, const char *limit)
{
    if (spool->segments.count == 1)
        file_close(&spool->fd);
    unlinkat(spool->folder, spool_segment_name(spool->segments.items->number).text, 0);
    spool->size_bytes -= spool->segments.items->size_bytes;
    vec_remove(&spool->segments, 0, 1);
    spool->dropped_by = limit;
}

static int append(struct disk_spool *spool, const void *bytes, size_t size)
{
    vec_last(&spool->segments)->size_bytes += size;
    spool->size_bytes += size;
    return file_write_all(spool->fd, bytes, size);
}

static int append_records(struct disk_spool *spool, const struct window *records)
{
    vec_each (chunk, &records->chunks)
        if (append(spool, (*chunk)->record, (*chunk)->size) < 0)
            return -1;
    return 0;
}

static int begin_segment(struct disk_spool *spool, const struct window *preamble)
{
    spool->fd = openat(spool->folder, spool_segment_name(++spool->last_number).text,
                       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (spool->fd < 0)
        return -1;
    output_give_to_sudo_user(spool->fd);
    vec_push(&spool->segments,
             (struct spooled_segment){spool->last_number, .span = {UINT64_MAX, 0}});
    struct buffer header = {0};
    record_put_file_header(&header);
    int result = append(spool, header.items, header.count) ?: append_records(spool, preamble);
    vec_free(&header);
    spool->preamble_bytes = vec_last(&spool->segments)->size_bytes;
    spool->told_dropped_by = NULL;
    /* Its name must survive a power cut too. Not every file system can sync a folder. */
    if (result == 0)
        fsync(spool->folder);
    return result;
}

static bool is_segment_full(const struct disk_spool *spool)
{
    const struct spooled_segment *last = vec_last(&spool->segments);
    return last->size_bytes - spool->preamble_bytes >= spool->limit_bytes / SEGMENTS_PER_WINDOW ||
           minus(last->span.end_ns, last->span.start_ns) >= spool->segment_ns;
}

/* Room is made before the write, so that the limit is never passed. */
static void trim(struct disk_spool *spool, const struct stretch *stretch)
{
    size_t needed = stretch->records.size_bytes + stretch->preamble.size_bytes + KIB;
    while (spool->segments.count > 1 && spool->segments.items->span.end_ns < stretch->keep_from_ns)
        remove_oldest(spool, "last");
    while (spool->segments.count && spool->size_bytes + needed > spool->limit_bytes)
        remove_oldest(spool, "memory");
}

static int append_stretch(struct disk_spool *spool, const struct stretch *stretch)
{
    if (spool->fd < 0 && begin_segment(spool, &stretch->preamble) < 0)
        return -1;
    struct range *span = &vec_last(&spool->segments)->span;
    vec_each (chunk, &stretch->records.chunks) {
        if (!(*chunk)->span.end_ns)
            continue; /* A description or a definition. */
        span->start_ns = MIN(span->start_ns, (*chunk)->span.end_ns);
        span->end_ns = MAX(span->end_ns, (*chunk)->span.end_ns);
    }
    struct buffer trailer = {0};
    if (spool->dropped_by != spool->told_dropped_by)
        record_put_info(&trailer,
                        &(struct recording_info){.dropped_by = (char *)spool->dropped_by});
    spool->told_dropped_by = spool->dropped_by;
    int result =
        append_records(spool, &stretch->records) ?: append(spool, trailer.items, trailer.count);
    vec_free(&trailer);
    /* One sync does for all that have been waiting. */
    return result ?: spool->waiting_count > 1 && !is_segment_full(spool) ? 0 : fdatasync(spool->fd);
}

/* A reader stops at a torn record, so the next stretch begins a segment. On a full disk the oldest
 * history makes room for it, but the spool never empties itself for nothing. */
static void recover(struct disk_spool *spool)
{
    int cause = errno;
    fail(spool, cause);
    const struct spooled_segment *last = spool->fd < 0 ? NULL : vec_last(&spool->segments);
    if (last && lseek(spool->fd, 0, SEEK_CUR) <= (off_t)spool->preamble_bytes) {
        unlinkat(spool->folder, spool_segment_name(last->number).text, 0);
        spool->size_bytes -= last->size_bytes;
        spool->segments.count--;
    }
    file_close(&spool->fd);
    if ((cause == ENOSPC || cause == EDQUOT) && spool->segments.count > 1)
        remove_oldest(spool, spool->dropped_by);
}

static void stretch_free(struct stretch *stretch)
{
    window_clear(&stretch->records);
    window_clear(&stretch->preamble);
    free(stretch);
}

static void write_stretch(void *context)
{
    struct stretch *stretch = context;
    struct disk_spool *spool = stretch->spool;
    if (spool->fd >= 0 && is_segment_full(spool))
        file_close(&spool->fd);
    trim(spool, stretch);
    if (append_stretch(spool, stretch) < 0)
        recover(spool);
    spool->waiting_bytes -= stretch->records.size_bytes;
    spool->waiting_count--;
    stretch_free(stretch);
}

void disk_spool_add(struct disk_spool *spool, struct chunk *chunk)
{
    window_add(&spool->records, chunk_retain(chunk));
}

void disk_spool_describe(struct disk_spool *spool, struct chunk *description)
{
    if (spool->description) {
        chunk_release(spool->description);
        disk_spool_add(spool, description);
    }
    spool->description = chunk_retain(description);
}

void disk_spool_define(struct disk_spool *spool, const char *format, uint64_t key,
                       struct chunk *definition)
{
    raw_history_define(&spool->definitions, format, key,
                       definition ? chunk_retain(definition) : NULL);
    if (definition)
        disk_spool_add(spool, definition);
}

/* Takes the chunks and blocks out of the records, and leaves what later ones will need. */
static void drop_history(struct window *records)
{
    struct window kept = {0};
    vec_each (chunk, &records->chunks)
        if (!(*chunk)->span.end_ns)
            window_add(&kept, chunk_retain(*chunk));
    window_clear(records);
    *records = kept;
}

void disk_spool_commit(struct disk_spool *spool, uint64_t keep_from_ns)
{
    if (!spool->description)
        return;
    if (spool->waiting_bytes > spool->limit_bytes / 2 || spool->waiting_count >= MAX_WAITING) {
        fail(spool, EBUSY);
        drop_history(&spool->records);
        return;
    }
    struct raw_records shared = {0};
    raw_history_share(&spool->definitions, 0, &shared);
    window_add(&shared.definitions, chunk_retain(spool->description));
    struct stretch *stretch = must_calloc(1, sizeof *stretch);
    *stretch = (struct stretch){spool, spool->records, shared.definitions, keep_from_ns};
    spool->records = (struct window){0};
    spool->waiting_bytes += stretch->records.size_bytes;
    spool->waiting_count++;
    worker_submit(spool->writer, write_stretch, stretch);
}

void disk_spool_wait(struct disk_spool *spool)
{
    worker_wait(spool->writer);
}

int disk_spool_error(const struct disk_spool *spool)
{
    return spool->error;
}

void disk_spool_close(struct disk_spool *spool)
{
    if (!spool)
        return;
    worker_free(spool->writer);
    struct buffer end = {0};
    record_put(&end, RV_END, "", 0);
    if (spool->fd >= 0 && append(spool, end.items, end.count) == 0)
        spool_folder_mark_ended(spool->marker);
    vec_free(&end);
    if (spool->description)
        chunk_release(spool->description);
    raw_history_free(&spool->definitions);
    window_clear(&spool->records);
    vec_free(&spool->segments);
    file_close(&spool->fd);
    close(spool->marker);
    close(spool->folder);
    free(spool);
}
