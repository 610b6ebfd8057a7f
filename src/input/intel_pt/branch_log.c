#include "input/intel_pt/branch_log.h"

#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

#define STORE_MEMORY (32 * MIB)
#define STRETCH_SIZE (32 * KIB)

void branch_store_init(struct branch_store *store)
{
    *store = (struct branch_store){.fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void branch_store_free(struct branch_store *store)
{
    file_close(&store->fd);
    pthread_mutex_destroy(&store->lock);
}

static bool write_out(struct branch_store *store, struct stretch *stretch, const uint8_t *bytes)
{
    pthread_mutex_lock(&store->lock);
    if (store->fd < 0 && !*store->failure.text)
        store->fd = file_open_scratch(&store->failure);
    if (!*store->failure.text && file_write_all(store->fd, bytes, stretch->size) < 0)
        error_fill(&store->failure, false,
                   "cannot write a scratch file: %m; set TMPDIR to a folder with more room");
    bool is_written = !*store->failure.text;
    stretch->offset = store->file_size;
    store->file_size += stretch->size;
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

static void keep_in_memory(struct branch_log *log, struct stretch stretch,
                           const struct buffer *bytes)
{
    stretch.size = bytes->count;
    stretch.bytes = memcpy(must_realloc(NULL, stretch.size, 1), bytes->items, stretch.size);
    log->store->memory += stretch.size;
    vec_push(log->out, stretch);
}

void branch_log_hole(struct branch_log *log, struct stretch owner, uint64_t time_ns)
{
    struct buffer bytes = {0};
    put(&bytes, &(struct logged_branch){.kind = BRANCH_GAP, .detail = GAP_LOST}, 0);
    owner.start_ns = time_ns;
    keep_in_memory(log, owner, &bytes);
    vec_free(&bytes);
}

static void close_stretch(struct branch_log *log, uint64_t instructions)
{
    struct stretch stretch = log->open;
    stretch.instructions = instructions - log->opened_at;
    stretch.size = log->bytes.count;
    log->opened_at = instructions;
    if (!stretch.size)
        return;
    if (log->store->memory < STORE_MEMORY)
        keep_in_memory(log, stretch, &log->bytes);
    else if (write_out(log->store, &stretch, log->bytes.items))
        vec_push(log->out, stretch);
    else
        branch_log_hole(log, stretch, stretch.start_ns);
    log->bytes.count = 0;
}

static void pack_pending(struct branch_log *log, double ns_per_instruction)
{
    vec_each (branch, &log->pending) {
        int64_t instructions = (int64_t)(branch->time_ns - log->stamp_instructions);
        uint64_t time_ns =
            log->stamp_ns + (uint64_t)(int64_t)((double)instructions * ns_per_instruction);
        if (log->bytes.count >= STRETCH_SIZE)
            close_stretch(log, branch->time_ns);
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

void branch_log_settle(struct branch_log *log)
{
    branch_log_stamp(log, log->stamp_ns + log->instructions - log->stamp_instructions, true);
}

void branch_log_switch(struct branch_log *log, struct stretch owner)
{
    if (owner.tid == log->open.tid && owner.pid == log->open.pid &&
        owner.trace == log->open.trace && owner.turn_ns == log->open.turn_ns &&
        owner.is_timed == log->open.is_timed)
        return;
    if (log->pending.count)
        branch_log_settle(log);
    close_stretch(log, log->instructions);
    log->open = owner;
}

void branch_log_finish(struct branch_log *log)
{
    branch_log_settle(log);
    close_stretch(log, log->instructions);
    vec_free(&log->pending);
    vec_free(&log->bytes);
}

struct cursor stretch_read(const struct branch_store *store, const struct stretch *stretch,
                           struct buffer *spare)
{
    if (stretch->bytes)
        return cursor_over(stretch->bytes, stretch->size);
    vec_reserve(spare, stretch->size);
    ssize_t size = pread(store->fd, spare->items, stretch->size, (off_t)stretch->offset);
    return cursor_over(spare->items, size == (ssize_t)stretch->size ? stretch->size : 0);
}
