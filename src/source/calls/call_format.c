#include "source/calls/call_format.h"

#include "code/symbols/demangle.h"
#include "code/symbols/symbols.h"
#include "event/call_stack.h"

#define MAX_DEFINED_BYTES (512 * MIB)

struct definition {
    uint64_t first_id;
    uint32_t module;
    struct buffer bytes;
    VEC(uint32_t) offsets; /* Of each function in those. */
};

struct decoder {
    const struct raw_host *host;
    VEC(struct definition) definitions; /* By first id. */
    size_t defined_bytes;
    struct map functions; /* The catalog's id, by ours. */
};

struct stream {
    struct decoder *decoder;
    struct call_stack stack;
    struct cursor open_calls, steps;
    uint64_t time_ns, end_ns;
    uint64_t next_number; /* Of the block that would follow with nothing missing; or 0. */
};

void call_format_begin_definition(struct buffer *definition, const char *path, const char *build_id)
{
    buffer_string(definition, path);
    buffer_string(definition, build_id);
}

void call_format_add_function(struct buffer *definition, uint64_t start, const char *symbol)
{
    buffer_varint(definition, start);
    buffer_string(definition, symbol);
}

static void *open_decoder(const struct raw_host *host)
{
    struct decoder *decoder = must_calloc(1, sizeof *decoder);
    decoder->host = host;
    return decoder;
}

static void close_decoder(void *context)
{
    struct decoder *decoder = context;
    vec_each (definition, &decoder->definitions) {
        vec_free(&definition->bytes);
        vec_free(&definition->offsets);
    }
    vec_free(&decoder->definitions);
    map_free(&decoder->functions);
    free(decoder);
}

/* Ids only ever grow, so anything else is a repeat. */
static void define(void *context, uint64_t key, struct cursor bytes)
{
    struct decoder *decoder = context;
    size_t place = vec_rank(&decoder->definitions, first_id, key);
    size_t cost = bytes.left * 3 + 4 * KIB;
    if ((place && decoder->definitions.items[place - 1].first_id == key) ||
        decoder->defined_bytes + cost > MAX_DEFINED_BYTES)
        return;
    decoder->defined_bytes += cost;
    struct definition definition = {.first_id = key};
    const char *path = cursor_string(&bytes), *build_id = cursor_string(&bytes);
    definition.module = catalog_module(decoder->host->catalog, path, build_id, false);
    buffer_bytes(&definition.bytes, bytes.at, bytes.left);
    while (bytes.left) {
        vec_push(&definition.offsets, (uint32_t)(definition.bytes.count - bytes.left));
        cursor_varint(&bytes);
        cursor_string(&bytes);
    }
    quota_take(&decoder->host->catalog->quota, QUOTA_EVENTS, decoder->definitions.count - place);
    vec_push(&decoder->definitions, definition);
    struct definition *at = decoder->definitions.items + place;
    memmove(at + 1, at, (decoder->definitions.count - 1 - place) * sizeof *at);
    *at = definition;
}

static uint32_t name_function(struct decoder *decoder, uint64_t id)
{
    struct catalog *catalog = decoder->host->catalog;
    size_t rank = vec_rank(&decoder->definitions, first_id, id);
    const struct definition *definition = rank ? &decoder->definitions.items[rank - 1] : NULL;
    if (!definition || id - definition->first_id >= definition->offsets.count)
        return catalog_function(catalog, 0, "[unknown]", 0);
    struct cursor entry = cursor_over(definition->bytes.items, definition->bytes.count);
    cursor_take(&entry, definition->offsets.items[id - definition->first_id]);
    uint64_t start = cursor_varint(&entry);
    char *symbol = must_format("%.*s", MAX_NAME_SIZE, cursor_string(&entry));
    char *name = demangle(symbol);
    uint32_t function = catalog_function(catalog, definition->module, name, start);
    free(name);
    free(symbol);
    map_set_number(&decoder->functions, id, function);
    return function;
}

static uint32_t read_function(struct decoder *decoder, struct cursor *bytes)
{
    uint64_t id = cursor_varint(bytes);
    return (uint32_t)map_number(&decoder->functions, id) ?: name_function(decoder, id);
}

static void *open_stream(void *decoder, uint64_t number)
{
    (void)number;
    struct stream *stream = must_calloc(1, sizeof *stream);
    stream->decoder = decoder;
    stream->stack.catalog = stream->decoder->host->catalog;
    return stream;
}

static void close_stream(void *context)
{
    struct stream *stream = context;
    call_stack_free(&stream->stack);
    free(stream);
}

static void feed(void *context, struct range span, struct cursor bytes)
{
    struct stream *stream = context;
    struct cursor header = cursor_sized(&bytes), open_calls = cursor_sized(&bytes);
    pid_t pid = (pid_t)cursor_index(&header, INT32_MAX),
          tid = (pid_t)cursor_index(&header, INT32_MAX);
    uint64_t number = cursor_index(&header, INT64_MAX);
    if (!stream->next_number) {
        stream->stack.pid = pid;
        stream->stack.tid = tid;
    } else if (number != stream->next_number) {
        call_stack_gap(&stream->stack, span.start_ns, "calls lost");
    }
    stream->open_calls =
        stream->next_number && number == stream->next_number ? (struct cursor){0} : open_calls;
    stream->next_number = number + 1;
    stream->steps = bytes;
    stream->time_ns = span.start_ns;
    stream->end_ns = span.end_ns;
    if (header.failed)
        cursor_fail(&stream->steps);
}

static void cut(struct stream *stream, uint64_t why)
{
    static const char *const reasons[CUT_END] = {
        [CUT_OVERWRITTEN] = "calls overwritten; see --memory and --min-duration",
        [CUT_NOT_DRAINED] = "calls lost",
        [CUT_PAUSED] = "calls lost while a slow one was being saved",
    };
    if (why == CUT_NO_GAP)
        call_stack_finish(&stream->stack, stream->time_ns);
    else
        call_stack_gap(&stream->stack, stream->time_ns,
                       reasons[why < CUT_END ? why : CUT_NOT_DRAINED]);
}

static void take_step(struct stream *stream)
{
    struct call_stack *stack = &stream->stack;
    uint64_t word = cursor_varint(&stream->steps);
    uint64_t time_ns = stream->time_ns = MIN(stream->time_ns + (word >> STEP_BITS), stream->end_ns);
    switch (word & ((1 << STEP_BITS) - 1)) {
    case STEP_END:
        call_stack_end_to(stack, time_ns, minus(stack->frames.count, 1));
        break;
    case STEP_CALL:
        call_stack_call(stack, time_ns, read_function(stream->decoder, &stream->steps), 0);
        break;
    case STEP_ASSUME:
        call_stack_assume(stack, time_ns, read_function(stream->decoder, &stream->steps), 0);
        break;
    default:
        cut(stream, cursor_varint(&stream->steps));
    }
}

static bool next(void *context, struct event *event)
{
    struct stream *stream = context;
    while (!call_stack_next(&stream->stack, event)) {
        if (stream->open_calls.left) {
            call_stack_assume(&stream->stack, stream->time_ns,
                              read_function(stream->decoder, &stream->open_calls), 0);
        } else if (stream->steps.left) {
            take_step(stream);
        } else {
            const struct raw_host *host = stream->decoder->host;
            if (stream->steps.failed)
                note_send(host->warnings, "some traced calls are damaged");
            return false;
        }
    }
    return true;
}

const struct raw_format call_format = {
    .name = CALL_FORMAT,
    .has_calls = true,
    .open = open_decoder,
    .define = define,
    .open_stream = open_stream,
    .feed = feed,
    .next = next,
    .close_stream = close_stream,
    .close = close_decoder,
};
