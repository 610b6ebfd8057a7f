#include "input/intel_pt/branch_log.h"

#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

#define STORE_MEMORY (32 * MIB)
#define RUN_SIZE (32 * KIB)

void branch_store_init(struct branch_store *store)
{
    *store = (struct branch_store){.fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void branch_store_free(struct branch_store *store)
{
    file_close(&store->fd);
    pthread_mutex_destroy(&store->lock);
}

static bool write_out(struct branch_store *store, struct branch_run *run, const uint8_t *bytes)
{
    pthread_mutex_lock(&store->lock);
    if (store->fd < 0 && !*store->failure.text)
        store->fd = file_open_scratch(&store->failure);
    if (!*store->failure.text && file_write_all(store->fd, bytes, run->size) < 0)
        error_fill(&store->failure, false,
                   "cannot write a scratch file: %m; set TMPDIR to a folder with more room");
    bool is_written = !*store->failure.text;
    run->offset = store->file_size;
    store->file_size += run->size;
    pthread_mutex_unlock(&store->lock);
    return is_written;
}

static inline void put(struct buffer *bytes, const struct logged_branch *branch,
                       uint64_t elapsed_ns)
{
    struct buffer own = *bytes; /* A copy can stay in registers. */
    buffer_varint(&own, (uint64_t)branch->place << 3 | branch->kind);
    if (branch_has_detail(branch->kind))
        buffer_varint(&own, branch->detail);
    buffer_varint(&own, elapsed_ns);
    *bytes = own;
}

static void keep_in_memory(struct branch_log *log, struct branch_run run,
                           const struct buffer *bytes)
{
    run.size = bytes->count;
    run.bytes = memcpy(must_realloc(NULL, run.size, 1), bytes->items, run.size);
    log->store->memory += run.size;
    vec_push(log->out, run);
}

void branch_log_lost_run(struct branch_log *log, struct branch_run owner, uint64_t time_ns)
{
    struct buffer bytes = {0};
    put(&bytes, &(struct logged_branch){.kind = BRANCH_GAP, .detail = GAP_LOST}, 0);
    owner.start_ns = time_ns;
    keep_in_memory(log, owner, &bytes);
    vec_free(&bytes);
}

static void close_run(struct branch_log *log, uint64_t instructions)
{
    struct branch_run run = log->open;
    run.instructions = instructions - log->opened_at;
    run.size = log->bytes.count;
    log->opened_at = instructions;
    if (!run.size)
        return;
    if (log->store->memory < STORE_MEMORY)
        keep_in_memory(log, run, &log->bytes);
    else if (write_out(log->store, &run, log->bytes.items))
        vec_push(log->out, run);
    else
        branch_log_lost_run(log, run, run.start_ns);
    log->bytes.count = 0;
}

static void pack_pending(struct branch_log *log, double ns_per_instruction)
{
    vec_each (branch, &log->pending) {
        int64_t instructions = (int64_t)(branch->time_ns - log->stamp_instructions);
        uint64_t time_ns =
            log->stamp_ns + (uint64_t)(int64_t)((double)instructions * ns_per_instruction);
        if (log->bytes.count >= RUN_SIZE)
            close_run(log, branch->time_ns);
        if (!log->bytes.count)
            log->open.start_ns = log->last_ns = time_ns;
        put(&log->bytes, branch, minus(time_ns, log->last_ns));
        log->last_ns = MAX(log->last_ns, time_ns);
    }
    log->pending.count = 0;
}

void branch_log_stamp(struct branch_log *log, uint64_t time_ns, bool has_stood_still)
{
    if (log->pending.count) {
        double pace = (double)minus(time_ns, log->stamp_ns) /
                      (double)MAX(log->instructions - log->stamp_instructions, 1);
        pack_pending(log, has_stood_still ? MIN(pace, 1) : pace);
    }
    log->stamp_ns = time_ns;
    log->stamp_instructions = log->instructions;
}

void branch_log_flush(struct branch_log *log)
{
    branch_log_stamp(log, log->stamp_ns + log->instructions - log->stamp_instructions, true);
}

void branch_log_switch(struct branch_log *log, struct branch_run owner)
{
    if (owner.tid == log->open.tid && owner.pid == log->open.pid &&
        owner.trace == log->open.trace && owner.timeslice_ns == log->open.timeslice_ns &&
        owner.is_timed == log->open.is_timed)
        return;
    if (log->pending.count)
        branch_log_flush(log);
    close_run(log, log->instructions);
    log->open = owner;
}

void branch_log_finish(struct branch_log *log)
{
    branch_log_flush(log);
    close_run(log, log->instructions);
    vec_free(&log->pending);
    vec_free(&log->bytes);
}

struct cursor branch_run_read(const struct branch_store *store, const struct branch_run *run,
                              struct buffer *spare)
{
    if (run->bytes)
        return cursor_over(run->bytes, run->size);
    vec_reserve(spare, run->size);
    ssize_t size = pread(store->fd, spare->items, run->size, (off_t)run->offset);
    return cursor_over(spare->items, size == (ssize_t)run->size ? run->size : 0);
}
