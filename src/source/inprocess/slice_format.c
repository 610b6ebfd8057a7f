#include "source/inprocess/slice_format.h"

#include "base/table.h"
#include "base/text.h"
#include "event/catalog.h"
#include "source/inprocess/layout.h"
#include "source/vulkan/zone_names.h"

struct known_name {
    const char *text;
    enum slice_role role;
    uint32_t counter_track;
};

struct stream {
    const struct raw_host *host;
    struct cursor bytes;
    struct range span;
    uint64_t time_ns, next_sequence;
    struct event blank; /* What its slices share. */
    struct {
        TABLE_OF(struct known_name);
    } names; /* By number, of which a stream may use only a high one. */

    uint32_t depth;
    uint32_t to_cut;       /* Slices whose ends were in a block that is missing. */
    struct cursor to_open; /* The names of those whose begins were. */

    struct arg args[MAX_ARGS];
    VEC(char *) texts; /* Of those arguments. */
};

struct arg slice_read_arg(struct cursor *bytes)
{
    static const enum arg_kind kinds[] = {[RING_ARG_UNSIGNED] = ARG_UNSIGNED,
                                          [RING_ARG_SIGNED] = ARG_SIGNED,
                                          [RING_ARG_DOUBLE] = ARG_DOUBLE,
                                          [RING_ARG_TEXT] = ARG_TEXT};
    struct arg arg = {.kind = kinds[cursor_index(bytes, COUNT_OF(kinds))]};
    arg.name = cursor_string(bytes);
    if (arg.kind == ARG_TEXT)
        arg.text = cursor_string(bytes);
    else
        arg.value = cursor_u64(bytes);
    return arg;
}

static void *open_stream(void *host, uint64_t number)
{
    (void)number;
    struct stream *stream = must_calloc(1, sizeof *stream);
    stream->host = host;
    return stream;
}

static void free_texts(struct stream *stream)
{
    vec_each (text, &stream->texts)
        free(*text);
    stream->texts.count = 0;
}

static void close_stream(void *state)
{
    struct stream *stream = state;
    free_texts(stream);
    vec_free(&stream->texts);
    table_free(&stream->names);
    free(stream);
}

static const char *read_name(struct stream *stream, struct cursor *bytes)
{
    return catalog_text(stream->host->catalog, cursor_string(bytes));
}

static struct known_name read_slice_name(struct stream *stream, struct cursor *bytes)
{
    static const char *const gpu[] = {ZONES_THAT_WAIT_FOR_GPU}, *const display[] = {
                                                                    ZONES_THAT_WAIT_FOR_DISPLAY};
    struct known_name name = {.text = read_name(stream, bytes)};
    if (stream->blank.slice.kind != SLICE_ZONE)
        return name;
    for (size_t i = 0; i < COUNT_OF(gpu); i++)
        name.role = strcmp(name.text, gpu[i]) == 0 ? SLICE_WAITS_FOR_GPU : name.role;
    for (size_t i = 0; i < COUNT_OF(display); i++)
        name.role = strcmp(name.text, display[i]) == 0 ? SLICE_WAITS_FOR_DISPLAY : name.role;
    return name;
}

static void feed(void *state, struct range span, struct cursor bytes)
{
    static const enum slice_kind kinds[] = {SLICE_ZONE, SLICE_GPU, SLICE_FRAME};
    struct stream *stream = state;
    uint64_t kind = cursor_varint(&bytes), sequence = cursor_varint(&bytes);
    pid_t pid = (pid_t)cursor_index(&bytes, INT32_MAX),
          tid = (pid_t)cursor_index(&bytes, INT32_MAX);
    struct track track = {.pid = pid, .group = cursor_string(&bytes)};
    track.name = cursor_string(&bytes);
    struct cursor open = cursor_sized(&bytes);
    stream->bytes = bytes;
    if (kind >= STORED_KIND_END) /* A later version's. */
        stream->bytes = cursor_over(NULL, 0);
    if (bytes.failed || kind >= STORED_KIND_END)
        return;
    if (!sequence || sequence != stream->next_sequence) {
        stream->to_cut = stream->depth;
        stream->to_open = open;
    }
    stream->next_sequence = sequence + 1;
    stream->span = span;
    stream->time_ns = span.start_ns;
    stream->blank = (struct event){.pid = pid, .tid = tid, .slice.kind = kinds[kind]};
    stream->blank.slice.track =
        kind == STORED_ZONE ? 0 : catalog_track(stream->host->catalog, track);
    table_free(&stream->names);
}

static struct known_name *read_known_name(struct stream *stream)
{
    struct known_name *name = table_find(&stream->names, cursor_varint(&stream->bytes));
    if (!stream->bytes.failed && name)
        return name;
    cursor_fail(&stream->bytes);
    return NULL;
}

static void learn_name(struct stream *stream)
{
    uint64_t number = cursor_index(&stream->bytes, SLICE_MAX_NAMES);
    *table_at(&stream->names, number) = read_slice_name(stream, &stream->bytes);
}

static bool begin(struct stream *stream, struct event *event, struct known_name name)
{
    if (stream->depth == SLICE_MAX_DEPTH)
        cursor_fail(&stream->bytes);
    if (stream->bytes.failed)
        return false;
    stream->depth++;
    event->type = EVENT_BEGIN;
    event->slice.name = name.text;
    event->slice.role = name.role;
    return true;
}

static bool begin_detail(struct stream *stream, struct event *event)
{
    struct cursor *bytes = &stream->bytes;
    struct known_name name = read_slice_name(stream, bytes);
    event->slice.flow_out = cursor_varint(bytes);
    event->slice.flow_in = cursor_varint(bytes);
    event->slice.args.count = (uint32_t)cursor_index(bytes, MAX_ARGS + 1);
    event->slice.args.items = stream->args;
    free_texts(stream);
    for (struct arg *arg = stream->args; arg < stream->args + event->slice.args.count; arg++) {
        *arg = slice_read_arg(bytes);
        arg->name = catalog_text(stream->host->catalog, arg->name);
        if (arg->text) {
            vec_push(&stream->texts, text_valid(arg->text));
            arg->text = *vec_last(&stream->texts);
        }
    }
    return begin(stream, event, name);
}

static bool end(struct stream *stream, struct event *event, bool is_cut)
{
    if (!stream->depth)
        return false;
    stream->depth--;
    event->type = EVENT_END;
    event->open_end = is_cut;
    return true;
}

static bool count(struct stream *stream, struct event *event, struct known_name *name)
{
    uint64_t bits = cursor_u64(&stream->bytes);
    if (stream->bytes.failed || !name)
        return false;
    if (!name->counter_track)
        name->counter_track = catalog_track(
            stream->host->catalog, (struct track){.pid = stream->blank.pid, .name = name->text});
    *event = (struct event){.type = EVENT_COUNTER,
                            .time_ns = event->time_ns,
                            .pid = event->pid,
                            .tid = event->tid,
                            .counter.track = name->counter_track};
    memcpy(&event->counter.value, &bits, sizeof bits);
    return true;
}

static bool read_extra(struct stream *stream, struct event *event)
{
    uint64_t extra = cursor_varint(&stream->bytes);
    struct cursor fields = cursor_sized(&stream->bytes);
    if (extra == SLICE_EXTRA_THREAD)
        stream->blank.tid = (pid_t)cursor_index(&fields, INT32_MAX);
    if (extra != SLICE_EXTRA_LOSS)
        return false;
    *event = (struct event){
        .type = EVENT_LOSS, .time_ns = event->time_ns, .loss.count = cursor_varint(&fields)};
    event->loss.reason = read_name(stream, &fields);
    return !fields.failed;
}

/* False for an operation that makes no event. */
static bool read_op(struct stream *stream, enum slice_op op, struct event *event)
{
    struct known_name *name;
    switch (op) {
    case SLICE_OP_END:
    case SLICE_OP_CUT:
        return end(stream, event, op == SLICE_OP_CUT);
    case SLICE_OP_BEGIN:
        name = read_known_name(stream);
        return name && begin(stream, event, *name);
    case SLICE_OP_BEGIN_DETAIL:
        return begin_detail(stream, event);
    case SLICE_OP_COUNTER:
        return count(stream, event, read_known_name(stream));
    case SLICE_OP_COUNTER_TEXT:
        return count(stream, event,
                     &(struct known_name){.text = read_name(stream, &stream->bytes)});
    case SLICE_OP_NAME:
        learn_name(stream);
        return false;
    case SLICE_OP_EXTRA:
        return read_extra(stream, event);
    }
    return false;
}

/* A copy is several times as fast as what compilers make of clearing a struct of this size. */
static void start_event(const struct stream *stream, struct event *event)
{
    *event = stream->blank;
    event->time_ns = stream->time_ns;
}

static bool next(void *state, struct event *event)
{
    struct stream *stream = state;
    if (stream->to_cut) {
        stream->to_cut--;
        start_event(stream, event);
        return end(stream, event, true);
    }
    if (stream->to_open.left) {
        start_event(stream, event);
        event->open_start = true;
        if (begin(stream, event, read_slice_name(stream, &stream->to_open)))
            return true;
        cursor_fail(&stream->to_open);
    }
    while (stream->bytes.left) {
        uint64_t word = cursor_varint(&stream->bytes);
        stream->time_ns += MIN(word >> SLICE_OP_BITS, minus(stream->span.end_ns, stream->time_ns));
        start_event(stream, event);
        if (!stream->bytes.failed && read_op(stream, word & ((1 << SLICE_OP_BITS) - 1), event))
            return true;
    }
    if (stream->bytes.failed) {
        note_send(stream->host->warnings, "some tracepoint events are damaged");
        stream->next_sequence = 0;
    }
    return false;
}

const struct raw_format slice_format = {
    .name = SLICE_FORMAT_NAME,
    .open_stream = open_stream,
    .feed = feed,
    .next = next,
    .close_stream = close_stream,
};
