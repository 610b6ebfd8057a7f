/* Encodes the slices and counters of one thread or track as blocks of the format in slice_format.h.
 * It keeps them nested and in time order, whatever it is given. */
#pragma once

#include "base/buffer.h"
#include "source/inprocess/ring_reader.h"
#include "source/inprocess/slice_format.h"

/* A name that is used often. It outlives the streams that use it. */
struct slice_name {
    char *text;
    uint32_t number;   /* Below SLICE_MAX_NAMES. */
    uint32_t triggers; /* A bit for each that it can set off. */
};

struct open_slice {
    const char *name; /* NULL if its begin was lost. */
    bool owns_name;
};

/* Set the first group, and leave the rest zero. */
struct slice_stream {
    const struct source_host *host;
    uint64_t number;
    enum stored_slice_kind kind;
    pid_t pid, tid;
    const char *group, *name; /* Of its track. They outlive it. */

    struct buffer block; /* Empty between blocks. */
    uint64_t sequence, start_ns, time_ns, opened_ns, sealed_ns, event_count, loss_count;
    VEC(struct open_slice) open;
    uint64_t too_deep;           /* How many more are open. */
    VEC(uint64_t) name_sequence; /* By a name's number: 1 + the last block that defined it. */
    uint64_t refused, dropped_deep;
};

static inline uint64_t slice_stream_depth(const struct slice_stream *stream)
{
    return stream->open.count + stream->too_deep;
}

void slice_stream_begin(struct slice_stream *stream, uint64_t time_ns,
                        const struct slice_name *name);

/* `args` holds `detail.arg_count` of them, packed and already checked. */
void slice_stream_begin_detail(struct slice_stream *stream, uint64_t time_ns, const char *name,
                               struct ring_detail detail, struct cursor args);

/* Slices whose begins were lost. They are not shown, and their ends are passed over. */
void slice_stream_begin_unseen(struct slice_stream *stream, uint64_t count);

/* With `is_cut`, the real end was not seen. */
void slice_stream_end(struct slice_stream *stream, uint64_t time_ns, bool is_cut);

/* By `name`, or if that is NULL, by `text`. `bits` are those of a double. */
void slice_stream_count(struct slice_stream *stream, uint64_t time_ns,
                        const struct slice_name *name, const char *text, uint64_t bits);

void slice_stream_loss(struct slice_stream *stream, uint64_t time_ns, uint64_t count,
                       const char *reason);

/* Later events are that thread's. */
void slice_stream_set_thread(struct slice_stream *stream, uint64_t time_ns, pid_t tid);

/* Once in each drain: hands over a block that is old, and renews a zone or frame that stays open,
 * which the history would otherwise forget. */
void slice_stream_tick(struct slice_stream *stream, const struct ring_drain *drain);

/* What is still open stays so. */
void slice_stream_close(struct slice_stream *stream);
