#include "input/raw_streams.h"

#include "input/intel_pt/stored_format.h"
#include "source/calls/call_format.h"
#include "source/i915/blocks.h"
#include "source/inprocess/slice_format.h"
#include "store/raw_record.h"
#include "store/record.h"

/* Ends with NULL. */
static const struct raw_format *const formats[] = {
#ifdef HAVE_INTEL_PT
    &intel_pt_format,
#endif
    &slice_format,    &oa_raw_format, &call_format, NULL,
};

#define MAX_STREAMS 65536
#define MAX_WARNINGS 32

struct waiting_block {
    struct waiting_block *next;
    struct range span;
    bool is_last;
    size_t size;
    uint8_t packed[];
};

struct decoder {
    const struct raw_format *format;
    void *state;
    struct map streams; /* By number. */
};

struct stream {
    struct feed feed;
    struct raw_streams *owner;
    struct decoder *decoder;
    uint64_t number;
    void *state; /* NULL before the first block, and after a last one. */
    struct waiting_block *first, *last;
    struct buffer plain;
    bool is_merged, has_block, ends_with_block;
};

struct raw_streams {
    struct input *input;
    struct merge *merge;
    struct quota *quota;
    struct raw_host host;
    struct decoder decoders[COUNT_OF(formats)];
    uint64_t stream_count;
    size_t memory;
    bool is_damaged;
};

static void warn_once(void *context, const char *text)
{
    struct input *input = context;
    if (input->warnings.count >= MAX_WARNINGS)
        return;
    const char *valid = catalog_text(input->catalog, text);
    vec_each (warning, &input->warnings)
        if (strcmp(*warning, valid) == 0)
            return;
    vec_push(&input->warnings, must_strdup(valid));
}

struct raw_host raw_host_for(struct input *input)
{
    return (struct raw_host){
        .catalog = input->catalog, .warnings = {warn_once, input}, .tap = input->tap};
}

struct raw_streams *raw_streams_new(struct input *input, struct merge *merge)
{
    struct raw_streams *streams = must_calloc(1, sizeof *streams);
    *streams = (struct raw_streams){.input = input,
                                    .merge = merge,
                                    .quota = &input->catalog->quota,
                                    .host = raw_host_for(input)};
    return streams;
}

void raw_streams_free(struct raw_streams *streams)
{
    for (size_t i = 0; formats[i]; i++) {
        struct decoder *decoder = &streams->decoders[i];
        map_each (entry, &decoder->streams) {
            struct stream *stream = entry->pointer;
            if (stream->state)
                formats[i]->close_stream(stream->state);
        }
        map_free_objects(&decoder->streams);
        if (decoder->format && decoder->format->close)
            formats[i]->close(decoder->state);
    }
    free(streams);
}

static struct decoder *decoder_for(struct raw_streams *streams, const char *name)
{
    for (size_t i = 0; formats[i]; i++) {
        struct decoder *decoder = &streams->decoders[i];
        if (strcmp(formats[i]->name, name) != 0)
            continue;
        if (formats[i]->has_calls && streams->input->skips_calls) {
            streams->input->has_skipped_calls = true;
            return NULL;
        }
        if (!decoder->format)
            decoder->state = formats[i]->open ? formats[i]->open(&streams->host) : &streams->host;
        decoder->format = formats[i];
        return decoder;
    }
    char *known = must_format("%.*s", RAW_FORMAT_NAME_SIZE, name);
    note_send(streams->host.warnings,
              "the '%s' data is left out: this build of Rearview cannot read it",
              catalog_text(streams->input->catalog, known));
    free(known);
    return NULL;
}

void raw_streams_define(struct raw_streams *streams, struct cursor payload)
{
    struct raw_definition definition;
    struct buffer plain = {0};
    bool is_sound = raw_read_definition(&payload, &definition) &&
                    record_unpack(payload, RAW_MAX_SIZE, &plain, streams->quota);
    struct decoder *decoder = is_sound ? decoder_for(streams, definition.format) : NULL;
    if (decoder && decoder->format->define)
        decoder->format->define(decoder->state, definition.key,
                                cursor_over(plain.items, plain.count));
    streams->is_damaged |= !is_sound;
    vec_free(&plain);
}

static void begin_block(struct stream *stream)
{
    const struct raw_format *format = stream->decoder->format;
    struct waiting_block *block = stream->first;
    stream->first = block->next;
    stream->ends_with_block = block->is_last;
    stream->has_block = record_unpack(cursor_over(block->packed, block->size), RAW_MAX_SIZE,
                                      &stream->plain, stream->owner->quota);
    stream->owner->is_damaged |= !stream->has_block;
    stream->owner->memory += stream->plain.count - block->size;
    if (stream->has_block) {
        stream->state =
            stream->state ?: format->open_stream(stream->decoder->state, stream->number);
        format->feed(stream->state, block->span,
                     cursor_over(stream->plain.items, stream->plain.count));
    }
    free(block);
}

static void end_block(struct stream *stream)
{
    stream->has_block = false;
    stream->owner->memory -= stream->plain.count;
    vec_free(&stream->plain);
    if (stream->ends_with_block && stream->state) {
        stream->decoder->format->close_stream(stream->state);
        stream->state = NULL;
    }
}

static bool next_in_block(struct stream *stream)
{
    const struct raw_format *format = stream->decoder->format;
    return stream->has_block && quota_take(stream->owner->quota, QUOTA_EVENTS, !format->is_dense) &&
           format->next(stream->state, &stream->feed.head);
}

static bool next_event(struct feed *feed)
{
    struct stream *stream = (struct stream *)feed;
    while (!next_in_block(stream)) {
        end_block(stream);
        if (!stream->first) {
            stream->is_merged = false;
            if (!stream->state) {
                map_remove(&stream->decoder->streams, stream->number);
                free(stream);
            }
            return false;
        }
        begin_block(stream);
    }
    return true;
}

static struct stream *stream_for(struct raw_streams *streams, struct decoder *decoder,
                                 uint64_t number)
{
    struct stream *stream = map_pointer(&decoder->streams, number);
    if (stream)
        return stream;
    if (decoder->streams.count == MAX_STREAMS) {
        warn_once(streams->input, "some data is left out: a file can have 65,536 streams at once");
        return NULL;
    }
    stream = map_object(&decoder->streams, number, sizeof *stream);
    *stream = (struct stream){
        .feed = {.next = next_event, .rank = RAW_STREAM_RANK + streams->stream_count++},
        .owner = streams,
        .decoder = decoder,
        .number = number};
    return stream;
}

void raw_streams_add(struct raw_streams *streams, struct cursor payload)
{
    struct raw_block header;
    bool is_sound = raw_read_block(&payload, &header);
    streams->is_damaged |= !is_sound;
    struct decoder *decoder = is_sound ? decoder_for(streams, header.format) : NULL;
    struct stream *stream = decoder ? stream_for(streams, decoder, header.stream) : NULL;
    if (!stream)
        return;
    struct waiting_block *block = must_realloc(NULL, sizeof *block + payload.left, 1);
    *block = (struct waiting_block){NULL, header.span, header.is_last, payload.left};
    memcpy(block->packed, payload.at, payload.left);
    streams->memory += block->size;
    *(stream->first ? &stream->last->next : &stream->first) = block;
    stream->last = block;
    if (!stream->is_merged) {
        stream->is_merged = true;
        stream->ends_with_block = false;
        merge_add(streams->merge, &stream->feed);
    }
}

size_t raw_streams_memory(const struct raw_streams *streams)
{
    return streams->memory;
}

bool raw_streams_are_damaged(const struct raw_streams *streams)
{
    return streams->is_damaged;
}
