#include "export/perfetto/trace.h"

#include <libdeflate.h>

#include "base/units.h"
#include "base/worker.h"

/* Perfetto wants each compressed packet under 512 KB. */
#define BATCH_SIZE (256 * KIB)
#define COMPRESSION_LEVEL 1

void trace_open(struct trace *trace, FILE *file, struct catalog *catalog)
{
    *trace = (struct trace){.file = file,
                            .catalog = catalog,
                            .packer = worker_new("rearview-pack"),
                            .compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL)};
}

static void pack(void *context)
{
    struct trace *trace = context;
    struct buffer *packed = &trace->packed;
    packed->count = 0;
    size_t packet = proto_begin(packed, TRACE_PACKET),
           field = proto_begin(packed, PACKET_COMPRESSED);
    size_t room = libdeflate_zlib_compress_bound(trace->compressor, trace->batch.count);
    vec_reserve(packed, packed->count + room);
    packed->count +=
        libdeflate_zlib_compress(trace->compressor, trace->batch.items, trace->batch.count,
                                 packed->items + packed->count, room);
    proto_end(packed, field);
    proto_end(packed, packet);
}

/* The write stays on this thread, which takes SIGPIPE and reads errno. */
static void write_packed(struct trace *trace)
{
    worker_wait(trace->packer);
    if (trace->packed.count)
        fwrite(trace->packed.items, 1, trace->packed.count, trace->file);
    trace->packed.count = 0;
}

static void write_batch(struct trace *trace)
{
    write_packed(trace);
    struct buffer spare = trace->batch;
    trace->batch = trace->out;
    trace->out = spare;
    trace->out.count = 0;
    worker_submit(trace->packer, pack, trace);
}

void trace_close(struct trace *trace)
{
    if (trace->out.count)
        write_batch(trace);
    write_packed(trace);
    worker_free(trace->packer);
    libdeflate_free_compressor(trace->compressor);
    vec_free(&trace->out);
    vec_free(&trace->batch);
    vec_free(&trace->packed);
    map_free(&trace->interned);
}

struct buffer *trace_begin_packet(struct trace *trace, uint64_t time_ns)
{
    trace_begin_packet_in(trace, 1);
    if (time_ns)
        proto_uint(&trace->out, PACKET_TIMESTAMP, time_ns);
    return &trace->out;
}

void trace_write_if_full(struct trace *trace)
{
    if (trace->out.count >= BATCH_SIZE)
        write_batch(trace);
}

void trace_end_message(struct trace *trace, size_t message)
{
    proto_end(&trace->out, message);
    proto_end(&trace->out, trace->packet);
    trace_write_if_full(trace);
}

void trace_put_clock(struct buffer *out, uint32_t id, uint64_t time_ns, bool is_incremental)
{
    size_t clock = proto_begin(out, SNAPSHOT_CLOCKS);
    proto_uint(out, SNAPSHOT_CLOCK_ID, id);
    proto_uint(out, SNAPSHOT_CLOCK_TIMESTAMP, time_ns);
    if (is_incremental)
        proto_uint(out, SNAPSHOT_CLOCK_IS_INCREMENTAL, 1);
    proto_end(out, clock);
}

void trace_set_clock(struct trace *trace, uint64_t start_ns, struct clock_pair wall)
{
    /* Perfetto takes scheduling events to be on BOOTTIME, so that stands for the recording's clock.
     */
    struct buffer *out = trace_begin_packet(trace, 0);
    proto_uint(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    size_t snapshot = proto_begin(out, PACKET_CLOCK_SNAPSHOT);
    trace_put_clock(out, BUILTIN_BOOTTIME, start_ns, false);
    trace_put_clock(out, BUILTIN_MONOTONIC, start_ns, false);
    if (wall.other_ns)
        trace_put_clock(out, BUILTIN_REALTIME, clock_to_other(wall, start_ns), false);
    trace_end_message(trace, snapshot);
    /* Left plain, so that the file's first bytes say what it is. */
    fwrite(out->items, 1, out->count, trace->file);
    out->count = 0;
}

bool trace_is_new(struct trace *trace, uint32_t kind, uint64_t id)
{
    uint64_t key = id << 8 | kind;
    if (map_number(&trace->interned, key))
        return false;
    map_set_number(&trace->interned, key, 1);
    return true;
}

size_t trace_begin_interned(struct trace *trace, uint32_t kind, uint64_t iid)
{
    struct buffer *out = trace_begin_packet(trace, 0);
    trace->interned_data = proto_begin(out, PACKET_INTERNED_DATA);
    size_t entry = proto_begin(out, kind);
    proto_uint(out, INTERNED_IID, iid);
    return entry;
}

void trace_end_interned(struct trace *trace, size_t entry)
{
    proto_end(&trace->out, entry);
    trace_end_message(trace, trace->interned_data);
}

void trace_intern(struct trace *trace, uint32_t kind, uint64_t iid, const char *text)
{
    if (!trace_is_new(trace, kind, iid))
        return;
    size_t entry = trace_begin_interned(trace, kind, iid);
    proto_string(&trace->out, INTERNED_TEXT, text);
    trace_end_interned(trace, entry);
}

/* Returns 0 if the track has been described. Otherwise the result goes to trace_end_message(). */
static size_t begin_track(struct trace *trace, uint64_t uuid)
{
    if (!trace_is_new(trace, PACKET_TRACK_DESCRIPTOR, uuid))
        return 0;
    size_t track = proto_begin(trace_begin_packet(trace, 0), PACKET_TRACK_DESCRIPTOR);
    proto_uint(&trace->out, TRACK_UUID, uuid);
    return track;
}

static void describe_process(struct trace *trace, pid_t pid, const char *name)
{
    size_t track = begin_track(trace, track_uuid(TRACK_KIND_PROCESS, (uint32_t)pid));
    if (!track)
        return;
    size_t process = proto_begin(&trace->out, TRACK_PROCESS);
    proto_uint(&trace->out, PROCESS_PID, (uint32_t)pid);
    proto_string(&trace->out, PROCESS_NAME, name);
    proto_end(&trace->out, process);
    trace_end_message(trace, track);
}

void trace_process_track(struct trace *trace, pid_t pid)
{
    if (pid)
        describe_process(trace, pid, catalog_process_name(trace->catalog, pid));
}

void trace_thread_track(struct trace *trace, uint32_t id)
{
    const struct thread *thread = &trace->catalog->threads.items[id];
    struct buffer *out = &trace->out;
    describe_process(trace, thread->pid, thread->process_name);
    size_t track = begin_track(trace, track_uuid(TRACK_KIND_THREAD, id));
    if (track) {
        size_t own = proto_begin(out, TRACK_THREAD);
        proto_uint(out, THREAD_PID, (uint32_t)thread->pid);
        proto_uint(out, THREAD_TID, (uint32_t)thread->tid);
        proto_string(out, THREAD_NAME, thread->name);
        proto_end(out, own);
        trace_end_message(trace, track);
    }
}

void trace_counter_track(struct trace *trace, uint64_t uuid, uint64_t parent, const char *name,
                         const char *unit)
{
    size_t track = begin_track(trace, uuid);
    if (!track)
        return;
    proto_string(&trace->out, TRACK_NAME, name);
    if (parent)
        proto_uint(&trace->out, TRACK_PARENT, parent);
    if (unit) {
        size_t counter = proto_begin(&trace->out, TRACK_COUNTER);
        if (*unit)
            proto_string(&trace->out, COUNTER_UNIT_NAME, unit);
        proto_end(&trace->out, counter);
    }
    trace_end_message(trace, track);
}

void trace_named_track(struct trace *trace, uint64_t uuid, uint64_t parent, const char *name)
{
    trace_counter_track(trace, uuid, parent, name, NULL);
}

size_t trace_begin_event(struct trace *trace, enum track_event_type type, uint64_t track,
                         uint64_t time_ns)
{
    size_t event = proto_begin(trace_begin_packet(trace, time_ns), PACKET_TRACK_EVENT);
    proto_uint(&trace->out, TRACK_EVENT_TYPE, type);
    proto_uint(&trace->out, TRACK_EVENT_TRACK, track);
    return event;
}

void trace_number_arg(struct trace *trace, const char *name, uint64_t value)
{
    trace_args(trace, (struct args){&(struct arg){name, .value = value}, 1});
}

void trace_text_arg(struct trace *trace, const char *name, const char *text)
{
    trace_args(trace, (struct args){&(struct arg){name, .text = text, .kind = ARG_TEXT}, 1});
}

void trace_args(struct trace *trace, struct args args)
{
    for (uint32_t i = 0; i < args.count; i++) {
        const struct arg *arg = &args.items[i];
        size_t annotation = proto_begin(&trace->out, TRACK_EVENT_ANNOTATIONS);
        proto_string(&trace->out, ANNOTATION_NAME, arg->name);
        if (arg->kind == ARG_TEXT)
            proto_string(&trace->out, ANNOTATION_STRING, arg->text);
        else if (arg->kind == ARG_DOUBLE)
            proto_double(&trace->out, ANNOTATION_DOUBLE, arg->number);
        else
            proto_uint(&trace->out, arg->kind == ARG_SIGNED ? ANNOTATION_INT : ANNOTATION_UINT,
                       arg->value);
        proto_end(&trace->out, annotation);
    }
}
