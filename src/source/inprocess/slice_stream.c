#include "source/inprocess/slice_stream.h"

#define BLOCK_SIZE (256 * KIB)
#define BLOCK_NS SECOND

static void put_header(struct slice_stream *stream)
{
    struct buffer *block = &stream->block, open = {0};
    buffer_varint(block, stream->kind);
    buffer_varint(block, stream->sequence);
    buffer_varint(block, (uint32_t)stream->pid);
    buffer_varint(block, (uint32_t)stream->tid);
    buffer_string(block, stream->group ?: "");
    buffer_string(block, stream->name ?: "");
    vec_each (slice, &stream->open)
        if (slice->name)
            buffer_string(&open, slice->name);
    buffer_sized(block, open.items, open.count);
    vec_free(&open);
}

/* A block with open slices starts where the last one ended, so that no window lacks them. */
static void start_block(struct slice_stream *stream, uint64_t time_ns)
{
    if (stream->open.count && stream->sealed_ns)
        time_ns = MIN(time_ns, stream->sealed_ns);
    stream->start_ns = stream->time_ns = MAX(time_ns, stream->time_ns);
    put_header(stream);
}

static void seal(struct slice_stream *stream, uint64_t end_ns, bool is_last)
{
    struct raw_block block = {.format = SLICE_FORMAT_NAME,
                              .stream = stream->number,
                              .span = {stream->start_ns, MAX(end_ns, stream->time_ns)},
                              .is_last = is_last,
                              .bytes = stream->block.items,
                              .size = stream->block.count,
                              .loss_count = stream->loss_count};
    if (!stream->host->keep_block(stream->host->context, &block))
        stream->refused += stream->event_count;
    stream->sealed_ns = block.span.end_ns;
    stream->sequence++;
    stream->block.count = stream->event_count = stream->loss_count = stream->opened_ns = 0;
}

/* The block that the next event goes in. */
static inline void prepare(struct slice_stream *stream, uint64_t time_ns)
{
    if (stream->block.count >= BLOCK_SIZE)
        seal(stream, 0, false);
    if (!stream->block.count)
        start_block(stream, time_ns);
    stream->event_count++;
}

static inline void put_op(struct slice_stream *stream, enum slice_op op, uint64_t time_ns)
{
    uint64_t step_ns = minus(time_ns, stream->time_ns);
    stream->time_ns += step_ns;
    buffer_varint(&stream->block, step_ns << SLICE_OP_BITS | op);
}

static inline void put_named_op(struct slice_stream *stream, enum slice_op op, uint64_t time_ns,
                                const struct slice_name *name)
{
    uint64_t *defined_in = vec_at(&stream->name_sequence, name->number);
    if (*defined_in != stream->sequence + 1) {
        *defined_in = stream->sequence + 1;
        put_op(stream, SLICE_OP_NAME, 0);
        buffer_varint(&stream->block, name->number);
        buffer_string(&stream->block, name->text);
    }
    put_op(stream, op, time_ns);
    buffer_varint(&stream->block, name->number);
}

static bool is_too_deep(struct slice_stream *stream)
{
    if (stream->open.count < SLICE_MAX_DEPTH)
        return false;
    stream->too_deep++;
    stream->dropped_deep++;
    return true;
}

void slice_stream_begin(struct slice_stream *stream, uint64_t time_ns,
                        const struct slice_name *name)
{
    if (is_too_deep(stream))
        return;
    prepare(stream, time_ns);
    put_named_op(stream, SLICE_OP_BEGIN, time_ns, name);
    vec_push(&stream->open, (struct open_slice){name->text, false});
}

void slice_stream_begin_detail(struct slice_stream *stream, uint64_t time_ns, const char *name,
                               struct ring_detail detail, struct cursor args)
{
    if (is_too_deep(stream))
        return;
    prepare(stream, time_ns);
    put_op(stream, SLICE_OP_BEGIN_DETAIL, time_ns);
    buffer_string(&stream->block, name);
    buffer_varint(&stream->block, detail.flow_out);
    buffer_varint(&stream->block, detail.flow_in);
    buffer_varint(&stream->block, detail.arg_count);
    buffer_bytes(&stream->block, args.at, args.left);
    vec_push(&stream->open, (struct open_slice){must_strdup(name), true});
}

void slice_stream_begin_unseen(struct slice_stream *stream, uint64_t count)
{
    for (; count && stream->open.count < SLICE_MAX_DEPTH; count--)
        vec_push(&stream->open, (struct open_slice){0});
    stream->too_deep += count;
}

static void pop(struct slice_stream *stream)
{
    if (vec_last(&stream->open)->owns_name)
        free((char *)vec_last(&stream->open)->name);
    stream->open.count--;
}

void slice_stream_end(struct slice_stream *stream, uint64_t time_ns, bool is_cut)
{
    if (stream->too_deep) {
        stream->too_deep--;
        return;
    }
    if (!stream->open.count)
        return;
    if (vec_last(&stream->open)->name) {
        prepare(stream, time_ns);
        put_op(stream, is_cut ? SLICE_OP_CUT : SLICE_OP_END, time_ns);
    }
    pop(stream);
}

void slice_stream_count(struct slice_stream *stream, uint64_t time_ns,
                        const struct slice_name *name, const char *text, uint64_t bits)
{
    prepare(stream, time_ns);
    if (name) {
        put_named_op(stream, SLICE_OP_COUNTER, time_ns, name);
    } else {
        put_op(stream, SLICE_OP_COUNTER_TEXT, time_ns);
        buffer_string(&stream->block, text);
    }
    bits = htole64(bits);
    buffer_bytes(&stream->block, &bits, sizeof bits);
}

static void put_extra(struct slice_stream *stream, uint64_t time_ns, enum slice_extra extra,
                      uint64_t number, const char *text)
{
    struct buffer fields = {0};
    buffer_varint(&fields, number);
    if (text)
        buffer_string(&fields, text);
    prepare(stream, time_ns);
    put_op(stream, SLICE_OP_EXTRA, time_ns);
    buffer_varint(&stream->block, extra);
    buffer_sized(&stream->block, fields.items, fields.count);
    vec_free(&fields);
}

void slice_stream_loss(struct slice_stream *stream, uint64_t time_ns, uint64_t count,
                       const char *reason)
{
    count = MIN(count, UINT32_MAX);
    if (count)
        put_extra(stream, time_ns, SLICE_EXTRA_LOSS, count, reason);
    stream->loss_count += count;
}

void slice_stream_set_thread(struct slice_stream *stream, uint64_t time_ns, pid_t tid)
{
    if (tid != stream->tid)
        put_extra(stream, time_ns, SLICE_EXTRA_THREAD, (uint32_t)tid, NULL);
    stream->tid = tid;
}

static void report_too_deep(struct slice_stream *stream)
{
    slice_stream_loss(stream, stream->time_ns, stream->dropped_deep,
                      "zones left out because they were nested more than 1,024 deep");
    stream->dropped_deep = 0;
}

void slice_stream_tick(struct slice_stream *stream, const struct ring_drain *drain)
{
    report_too_deep(stream);
    /* On a GPU's track, what has been written may be seconds behind the present. */
    bool is_ongoing = stream->kind != STORED_GPU && stream->open.count && stream->time_ns;
    if (!stream->opened_ns && (stream->block.count || is_ongoing))
        stream->opened_ns = drain->now_ns;
    if (stream->opened_ns && (drain->is_flush || drain->now_ns - stream->opened_ns >= BLOCK_NS)) {
        if (!stream->block.count)
            start_block(stream, stream->sealed_ns);
        seal(stream, is_ongoing ? drain->now_ns : 0, false);
        vec_free(&stream->block);
    }
    loss_send(stream->host->sink, drain->settled_ns, stream->refused,
              "tracepoint events lost because storing fell behind");
    stream->refused = 0;
}

void slice_stream_close(struct slice_stream *stream)
{
    report_too_deep(stream);
    if (!stream->block.count && stream->sequence)
        start_block(stream, stream->sealed_ns);
    if (stream->block.count)
        seal(stream, 0, true);
    while (stream->open.count)
        pop(stream);
    vec_free(&stream->open);
    vec_free(&stream->block);
    vec_free(&stream->name_sequence);
}
