#include "input/intel_pt/stored_format.h"

#include <stdio.h>

#include "base/map.h"
#include "event/catalog.h"
#include "input/intel_pt/calls.h"
#include "source/intel_pt/packets.h"
#include "source/intel_pt/stored.h"

/* Of all the definitions, and of one capture's traces. */
#define MAX_CODE_SIZE (2 * GIB)
#define MAX_TRACE_SIZE (4 * GIB)

/* What one costs to keep and to decode. */
#define EVENTS_PER_SYNC_POINT 32

struct reader {
    const struct raw_host *host;
    struct map definitions; /* Buffers, by key. */
    uint64_t size;
};

struct stored_trace {
    struct pt_trace trace;
    uint64_t number, end;
    struct buffer bytes;
};

struct stream {
    struct reader *reader;
    VEC(struct stored_trace) traces;
    uint64_t size;
    struct pt_capture capture;
    struct pt_calls *calls;
};

static void warn_of_damage(const struct reader *reader)
{
    note_send(reader->host->warnings,
              "some Intel PT is left out: it is damaged, or past the limits of 4 GiB "
              "of trace and 2 GiB of code");
}

/* Counts an entry of a table. Past the quota, the cursor fails. */
static bool take_entry(const struct reader *reader, struct cursor *in)
{
    if (!quota_take(&reader->host->catalog->quota, QUOTA_EVENTS, 1))
        cursor_fail(in);
    return !in->failed;
}

static void *open_reader(const struct raw_host *host)
{
    struct reader *reader = must_calloc(1, sizeof *reader);
    reader->host = host;
    return reader;
}

static void close_reader(void *context)
{
    struct reader *reader = context;
    map_each (entry, &reader->definitions)
        vec_free((struct buffer *)entry->pointer);
    map_free_objects(&reader->definitions);
    free(reader);
}

/* A key is used by one capture, whose last block takes it. */
static void define(void *context, uint64_t key, struct cursor bytes)
{
    struct reader *reader = context;
    if (!bytes.left || map_pointer(&reader->definitions, key))
        return;
    if (reader->size + bytes.left > MAX_CODE_SIZE) {
        warn_of_damage(reader);
        return;
    }
    buffer_bytes(map_object(&reader->definitions, key, sizeof(struct buffer)), bytes.at,
                 bytes.left);
    reader->size += bytes.left;
}

static void read_code(struct pt_binary *binary, struct cursor *in)
{
    uint64_t address = cursor_varint(in);
    struct cursor bytes = cursor_sized(in);
    struct pt_code *last = binary->code.count ? vec_last(&binary->code) : NULL;
    if (!last || last->address + last->size != address || !bytes.left) {
        pt_binary_add_code(binary, address, bytes.at, bytes.left);
        return;
    }
    /* An instruction may lie across two parts. */
    last->bytes = must_realloc(last->bytes, last->size + bytes.left, 1);
    memcpy(last->bytes + last->size, bytes.at, bytes.left);
    last->size += bytes.left;
}

static void read_definition(const struct reader *reader, struct pt_binary *binary, struct cursor in)
{
    struct symbols *symbols = binary->module->symbols;
    uint64_t part = cursor_varint(&in);
    while (in.left && part == PT_PART_CODE && take_entry(reader, &in))
        read_code(binary, &in);
    while (in.left && (part == PT_PART_SYMBOLS || part == PT_PART_BOUNDS) &&
           take_entry(reader, &in)) {
        uint64_t start = cursor_varint(&in), size = cursor_varint(&in);
        const char *name = part == PT_PART_SYMBOLS ? cursor_string(&in) : NULL;
        if (name) /* They are in order already, with the best of any aliases last. */
            symbols_add(symbols, name, strlen(name), start, size, 0);
        else
            vec_push(&symbols->bounds, (struct code_range){start, size});
    }
}

static void read_binary(struct stream *stream, struct cursor *in)
{
    struct reader *reader = stream->reader;
    uint64_t flags = cursor_varint(in), key = cursor_varint(in), count = cursor_varint(in);
    struct pt_binary binary = {.module = module_new(cursor_string(in), -1), .is_loaded = true};
    snprintf(binary.module->build_id, BUILD_ID_TEXT_SIZE, "%s", cursor_string(in));
    binary.module->is_kernel = flags & PT_BINARY_KERNEL;
    binary.module->is_generated = flags & PT_BINARY_GENERATED;
    binary.module->symbols = must_calloc(1, sizeof *binary.module->symbols);
    for (struct buffer *bytes; count && (bytes = map_pointer(&reader->definitions, key)); count--) {
        read_definition(reader, &binary, cursor_over(bytes->items, bytes->count));
        reader->size -= bytes->count;
        map_remove(&reader->definitions, key++);
        vec_free(bytes);
        free(bytes);
    }
    vec_push(&stream->capture.binaries, binary);
}

static uint32_t read_u32(struct cursor *in)
{
    return (uint32_t)cursor_varint(in);
}

static void read_clocks(struct stream *stream, struct cursor *in)
{
    struct pt_capture *capture = &stream->capture;
    struct pt_hardware *cpu = &capture->hardware;
    capture->is_per_core = cursor_varint(in) & PT_CAPTURE_PER_CORE;
    cpu->family = read_u32(in);
    cpu->model = read_u32(in);
    cpu->stepping = read_u32(in);
    cpu->config = cursor_varint(in);
    cpu->tsc_ratio_numerator = read_u32(in);
    cpu->tsc_ratio_denominator = read_u32(in);
    cpu->max_nonturbo_ratio = read_u32(in);
    capture->conversion.mult = read_u32(in);
    capture->conversion.shift = read_u32(in);
    capture->conversion.zero = cursor_varint(in);
    capture->clock.ticks_per_second = cursor_varint(in);
    for (uint64_t count = cursor_varint(in); count && take_entry(stream->reader, in); count--) {
        uint64_t tsc = cursor_varint(in);
        clock_map_add(&capture->clock, tsc, cursor_varint(in));
    }
    for (uint64_t count = cursor_varint(in); count && take_entry(stream->reader, in); count--) {
        struct pt_switch change = {.perf_ns = cursor_varint(in)};
        change.cpu = read_u32(in);
        change.pid = (pid_t)read_u32(in);
        change.tid = (pid_t)read_u32(in);
        vec_push(&capture->switches, change);
    }
}

static void read_description(struct stream *stream, struct cursor *in)
{
    struct pt_capture *capture = &stream->capture;
    read_clocks(stream, in);
    for (uint64_t count = cursor_index(in, PT_MAX_BINARIES + 1); count && !in->failed; count--)
        read_binary(stream, in);
    for (uint64_t count = cursor_varint(in); count && take_entry(stream->reader, in); count--) {
        struct pt_mapping mapping = {.pid = (pid_t)read_u32(in)};
        mapping.time_ns = cursor_varint(in);
        mapping.start = cursor_varint(in);
        mapping.end = cursor_varint(in);
        mapping.bias = cursor_varint(in);
        mapping.binary = (uint32_t)cursor_index(in, capture->binaries.count);
        vec_push(&capture->mappings, mapping);
    }
}

static void read_trace(struct stream *stream, struct range span, struct cursor *in)
{
    struct stored_trace part = {.number = cursor_varint(in)};
    uint64_t offset = cursor_varint(in);
    part.trace.pid = (pid_t)read_u32(in);
    part.trace.tid = (pid_t)read_u32(in);
    part.trace.cpu = read_u32(in);
    part.trace.follows_loss = cursor_varint(in) & PT_TRACE_FOLLOWS_LOSS || offset;
    part.trace.end_ns = cursor_varint(in);
    part.trace.end_ns = MIN(part.trace.end_ns, span.end_ns);
    struct cursor bytes = cursor_sized(in);
    if ((stream->size += bytes.left) > MAX_TRACE_SIZE)
        cursor_fail(in);
    for (size_t at = 0; (at = packets_find_sync(bytes.at, bytes.left, at)) < bytes.left; at += 16)
        quota_take(&stream->reader->host->catalog->quota, QUOTA_EVENTS, EVENTS_PER_SYNC_POINT);
    if (in->failed)
        return;
    struct stored_trace *last = stream->traces.count ? vec_last(&stream->traces) : NULL;
    if (!last || last->number != part.number || last->end != offset)
        vec_push(&stream->traces, part);
    last = vec_last(&stream->traces);
    buffer_bytes(&last->bytes, bytes.at, bytes.left);
    last->end = offset + bytes.left;
}

static void drop_traces(struct stream *stream)
{
    vec_each (stored, &stream->traces)
        vec_free(&stored->bytes);
    vec_free(&stream->traces);
    stream->size = 0;
}

static void drop_capture(struct stream *stream)
{
    pt_calls_free(stream->calls);
    stream->calls = NULL;
    pt_capture_free(&stream->capture);
}

static void feed(void *context, struct range span, struct cursor in)
{
    struct stream *stream = context;
    drop_capture(stream);
    uint64_t part = cursor_varint(&in);
    if (part == PT_PART_TRACE) {
        read_trace(stream, span, &in);
    } else if (part == PT_PART_CAPTURE) {
        stream->capture.span = span;
        read_description(stream, &in);
        vec_each (stored, &stream->traces) {
            stored->trace.bytes = stored->bytes.items;
            stored->trace.size = stored->bytes.count;
            vec_push(&stream->capture.traces, stored->trace);
        }
        if (!in.failed)
            stream->calls = pt_calls_new(&stream->capture, stream->reader->host);
        drop_traces(stream);
    }
    if (in.failed)
        warn_of_damage(stream->reader);
}

static bool next(void *context, struct event *event)
{
    struct stream *stream = context;
    const struct event *first = stream->calls ? pt_calls_first(stream->calls) : NULL;
    if (!first)
        return false;
    *event = *first;
    pt_calls_advance(stream->calls);
    return true;
}

static void *open_stream(void *reader, uint64_t number)
{
    (void)number;
    struct stream *stream = must_calloc(1, sizeof *stream);
    stream->reader = reader;
    return stream;
}

static void close_stream(void *context)
{
    struct stream *stream = context;
    if (stream->traces.count)
        warn_of_damage(stream->reader);
    drop_capture(stream);
    drop_traces(stream);
    free(stream);
}

const struct raw_format intel_pt_format = {
    .name = PT_FORMAT,
    .has_calls = true,
    .is_dense = true,
    .open = open_reader,
    .define = define,
    .open_stream = open_stream,
    .feed = feed,
    .next = next,
    .close_stream = close_stream,
    .close = close_reader,
};
