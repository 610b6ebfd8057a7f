#include "input/rv.h"

#include "input/raw_streams.h"
#include "store/chunk_reader.h"
#include "store/record.h"
#include "store/spool_folder.h"

/* Past any of these, chunks are merged without waiting for a horizon. */
#define MAX_OPEN_CHUNKS 1024
#define MAX_OPEN_MEMORY (256 * MIB)
#define MAX_RAW_MEMORY (2 * GIB)

/* Clocks may disagree by this much. */
#define SLACK_NS MILLISECOND

struct open_chunk {
    struct feed feed; /* Its rank is its place in the file, which settles ties. */
    struct chunk_reader *reader;
    struct rv_input *rv;
};

struct rv_input {
    struct input *input;
    struct sink sink;
    struct merge merge;
    struct raw_streams *raw;
    uint64_t chunks_seen;
    size_t open_chunks, open_memory;
    uint64_t sent_ns;
    uint64_t threads_end_ns; /* Where the thread stream has got to. */
    uint64_t bad_chunks, late_slices;
    bool has_end;
};

static void send(struct rv_input *rv, struct event *event)
{
    if (event->type == EVENT_BEGIN && !event->open_start &&
        event->time_ns + SLACK_NS < rv->sent_ns) {
        event->open_start = true;
        rv->late_slices++;
    }
    rv->sent_ns = event->time_ns = MAX(event->time_ns, rv->sent_ns);
    catalog_assign_thread(rv->input->catalog, event);
    sink_send(rv->sink, event);
}

static bool advance(struct feed *feed)
{
    struct open_chunk *chunk = (struct open_chunk *)feed;
    struct rv_input *rv = chunk->rv;
    if (chunk_reader_next(chunk->reader, &feed->head))
        return true;
    rv->bad_chunks += chunk_reader_failed(chunk->reader);
    rv->open_memory -= chunk_reader_memory(chunk->reader);
    rv->open_chunks--;
    chunk_reader_free(chunk->reader);
    free(chunk);
    return false;
}

static void send_until(struct rv_input *rv, uint64_t horizon_ns)
{
    for (struct event *first; (first = merge_first(&rv->merge)) && first->time_ns <= horizon_ns;
         merge_advance(&rv->merge))
        send(rv, first);
}

/* Nothing is known of the threads from here until the next chunk opens with them. */
static void send_gap(struct rv_input *rv, uint64_t time_ns)
{
    struct catalog *catalog = rv->input->catalog;
    send_until(rv, time_ns);
    if (!quota_take(&catalog->quota, QUOTA_EVENTS, catalog->live_threads.capacity / 2))
        return;
    map_each (entry, &catalog->live_threads) {
        const struct thread *thread = &catalog->threads.items[entry->number];
        send(rv, &(struct event){.type = EVENT_STATE,
                                 .time_ns = time_ns,
                                 .pid = thread->pid,
                                 .tid = thread->tid,
                                 .state.state = THREAD_UNKNOWN});
    }
    send(rv, &(struct event){.type = EVENT_LOSS,
                             .time_ns = time_ns,
                             .loss.count = 1,
                             .loss.reason = "stretches of time missing from the file"});
}

static bool is_wanted(const struct rv_input *rv, struct range span)
{
    const struct range *wanted = rv->input->skips_outside;
    return !wanted || (span.start_ns <= wanted->end_ns && span.end_ns >= wanted->start_ns);
}

static void read_chunk(struct rv_input *rv, struct cursor payload)
{
    struct recording_info *info = &rv->input->info;
    struct chunk_header header;
    struct chunk_reader *reader = NULL;
    bool has_header = chunk_read_header(&payload, &header);
    bool is_skipped =
        has_header && header.stream == RV_STREAM_THREADS && !is_wanted(rv, header.span);
    if (has_header && !is_skipped)
        reader = chunk_reader_new(payload, header.span, rv->input->catalog);
    if (!reader && !is_skipped) {
        rv->bad_chunks++;
        return;
    }
    if (header.stream == RV_STREAM_THREADS) {
        if (!info->start_ns)
            info->start_ns = header.span.start_ns;
        uint64_t reached_ns = MAX(rv->threads_end_ns, info->start_ns);
        if (header.span.start_ns > reached_ns)
            send_gap(rv, reached_ns);
        rv->threads_end_ns = MAX(rv->threads_end_ns, header.span.end_ns);
    }
    if (is_skipped)
        return;
    rv->open_memory += chunk_reader_memory(reader);
    if (rv->open_chunks++ == MAX_OPEN_CHUNKS || rv->open_memory > MAX_OPEN_MEMORY)
        send_until(rv, UINT64_MAX);
    struct open_chunk *chunk = must_calloc(1, sizeof *chunk);
    *chunk = (struct open_chunk){{.next = advance, .rank = rv->chunks_seen++}, reader, rv};
    merge_add(&rv->merge, &chunk->feed);
}

static void read_block(struct rv_input *rv, struct cursor payload)
{
    if (!is_wanted(rv,
                   (struct range){1, UINT64_MAX})) /* A stream is decoded whole, or not at all. */
        return;
    if (raw_streams_memory(rv->raw) > MAX_RAW_MEMORY)
        send_until(rv, UINT64_MAX);
    raw_streams_add(rv->raw, payload);
}

static void read_horizon(struct rv_input *rv, struct cursor payload)
{
    /* One that follows a lost chunk must not pass the gap. */
    uint64_t horizon_ns = cursor_u64(&payload);
    send_until(rv, MIN(horizon_ns, rv->threads_end_ns));
}

static int read_version(struct input *input, struct error *err)
{
    uint8_t bytes[4];
    struct cursor header = cursor_over(bytes, fread(bytes, 1, sizeof bytes, input->file));
    uint32_t version = cursor_u32(&header);
    if (header.failed)
        return error_set(err, "%s is cut off before its first record", input->name);
    if (version != RV_VERSION)
        return error_set(
            err,
            "%s has format version %u, and this Rearview reads version %d: it is from a "
            "newer Rearview, or damaged",
            input->name, version, RV_VERSION);
    return 0;
}

static int conclude(struct rv_input *rv, uint64_t damaged_bytes, struct error *err)
{
    struct input *input = rv->input;
    bool is_damaged = damaged_bytes || rv->bad_chunks;
    if (quota_check(&input->catalog->quota, input->name, err) < 0)
        return -1;
    if (ferror(input->file))
        return error_set(err, "cannot read %s: %m", input->name);
    if (!rv->threads_end_ns && (is_damaged || !rv->has_end))
        return error_set(err, "%s is %s before its first events, so nothing can be read",
                         input->name, is_damaged ? "damaged" : "cut off");
    input->info.end_ns = MAX(rv->threads_end_ns, input->info.start_ns);
    input->is_damaged = is_damaged || !rv->has_end;
    if (is_damaged)
        input_warn(input, "%s is damaged; the parts that fail their checks are left out",
                   input->name);
    if (rv->late_slices)
        input_warn(input,
                   "%s slice%s came too late for the stream, and began earlier than "
                   "shown; record work that takes seconds without --stream",
                   format_count(rv->late_slices).text, plural(rv->late_slices));
    if (!rv->has_end && spool_is_folder(input->name))
        input_warn(input, "the recorder of %s was cut off, or is still running", input->name);
    else if (!rv->has_end)
        input_warn(input, "%s is cut off, or still being written; this is its first %s",
                   input->name, format_duration(input->info.end_ns - input->info.start_ns).text);
    return 0;
}

int rv_read(struct input *input, struct sink sink, struct error *err)
{
    if (read_version(input, err) < 0)
        return -1;
    struct rv_input rv = {.input = input, .sink = sink};
    rv.raw = raw_streams_new(input, &rv.merge);
    struct record_reader reader = {.file = input->file, .quota = &input->catalog->quota};
    uint32_t type;
    for (struct cursor payload; record_next(&reader, &type, &payload);) {
        if (type == RV_INFO)
            record_get_info(payload, &input->info);
        else if (type == RV_CHUNK)
            read_chunk(&rv, payload);
        else if (type == RV_HORIZON)
            read_horizon(&rv, payload);
        else if (type == RV_RAW_BLOCK)
            read_block(&rv, payload);
        else if (type == RV_RAW_DEFINITION)
            raw_streams_define(rv.raw, payload);
        rv.has_end |= type == RV_END;
    }
    send_until(&rv, UINT64_MAX);
    rv.bad_chunks += raw_streams_are_damaged(rv.raw);
    raw_streams_free(rv.raw);
    merge_free(&rv.merge);
    vec_free(&reader.payload);
    return conclude(&rv, reader.damaged_bytes, err);
}
