#include "store/chunk_reader.h"

#include <zstd.h>

#include "store/format.h"

struct chunk_reader {
    struct catalog *catalog;
    uint8_t *plain;
    size_t plain_size;
    struct cursor sections[RV_SECTION_END];
    VEC(const char *) strings; /* The first is NULL. */
    VEC(uint32_t) stacks;      /* The catalog's id for each of the chunk's. */
    struct range span;
    uint64_t time_ns, newest_stack;
    bool failed;
};

typedef VEC(uint32_t) id_list;

bool chunk_read_header(struct cursor *payload, struct chunk_header *header)
{
    header->stream = cursor_varint(payload);
    header->span.start_ns = cursor_index(payload, INT64_MAX / 2);
    header->span.end_ns = header->span.start_ns + cursor_index(payload, INT64_MAX / 2);
    return !payload->failed;
}

static bool unpack(struct chunk_reader *reader, struct cursor packed)
{
    size_t size = cursor_index(&packed, RV_MAX_UNPACKED_SIZE + 1);
    reader->plain = must_realloc(NULL, size, 1);
    reader->plain_size = size;
    if (packed.failed || ZSTD_decompress(reader->plain, size, packed.at, packed.left) != size)
        return false;
    struct cursor plain = cursor_over(reader->plain, size);
    while (plain.left) {
        uint64_t tag = cursor_varint(&plain);
        struct cursor section = cursor_sized(&plain);
        if (tag < RV_SECTION_END)
            reader->sections[tag] = section;
    }
    return !plain.failed;
}

/* Gives the catalog's function for each of the chunk's frames. */
static void read_frames(struct cursor *sections, struct catalog *catalog, id_list *frames)
{
    id_list modules = {0};
    for (struct cursor *in = &sections[RV_MODULES]; in->left;) {
        const char *path = cursor_string(in);
        const char *build_id = cursor_string(in);
        vec_push(&modules,
                 catalog_module(catalog, path, build_id, cursor_varint(in) & RV_MODULE_KERNEL));
    }
    uint64_t previous_module = 0, address = 0;
    for (struct cursor *in = &sections[RV_FUNCTIONS]; in->left;) {
        uint64_t module = cursor_index(in, modules.count);
        address = (module == previous_module ? address : 0) + cursor_varint(in);
        previous_module = module;
        uint64_t count = cursor_index(in, in->left);
        if (in->failed || !modules.items)
            break;
        uint32_t function = catalog_function(catalog, modules.items[module],
                                             cursor_string(&sections[RV_FUNCTION_NAMES]), address);
        while (count--) {
            address += cursor_varint(in);
            vec_push(frames, function);
        }
    }
    vec_free(&modules);
}

static void read_stacks(struct chunk_reader *reader, struct catalog *catalog)
{
    id_list frames = {0};
    read_frames(reader->sections, catalog, &frames);
    *vec_at(&reader->stacks, RV_STACK_CUT) = STACK_CUT;
    struct cursor *parents = &reader->sections[RV_NODE_PARENTS],
                  *in = &reader->sections[RV_NODE_FRAMES];
    while (parents->left) {
        uint64_t parent = cursor_index(parents, reader->stacks.count);
        uint64_t frame = cursor_index(in, frames.count);
        uint32_t above = reader->stacks.items[parent ? parent : reader->stacks.count - 1];
        if (in->failed || !frames.items || catalog->stacks.items[above].depth > MAX_STACK_DEPTH) {
            cursor_fail(parents);
            break;
        }
        vec_push(&reader->stacks, catalog_stack(catalog, above, frames.items[frame]));
    }
    vec_free(&frames);
}

static bool any_failed(const struct chunk_reader *reader)
{
    for (unsigned tag = 0; tag < RV_SECTION_END; tag++)
        if (reader->sections[tag].failed)
            return true;
    return reader->failed;
}

struct chunk_reader *chunk_reader_new(struct cursor packed, struct range span,
                                      struct catalog *catalog)
{
    struct chunk_reader *reader = must_calloc(1, sizeof *reader);
    reader->catalog = catalog;
    reader->span = span;
    reader->time_ns = span.start_ns;
    if (unpack(reader, packed)) {
        vec_push(&reader->strings, NULL);
        for (struct cursor *in = &reader->sections[RV_STRINGS]; in->left;)
            vec_push(&reader->strings, catalog_text(catalog, cursor_string(in)));
        read_stacks(reader, catalog);
        if (!any_failed(reader))
            return reader;
    }
    chunk_reader_free(reader);
    return NULL;
}

void chunk_reader_free(struct chunk_reader *reader)
{
    if (!reader)
        return;
    free(reader->plain);
    vec_free(&reader->strings);
    vec_free(&reader->stacks);
    free(reader);
}

static const char *string_at(const struct chunk_reader *reader, uint64_t index)
{
    return index ? reader->strings.items[index] : "";
}

static bool read_args(struct chunk_reader *reader, uint64_t count, struct event *event)
{
    struct cursor *in = &reader->sections[RV_ARGS];
    struct arg args[MAX_ARGS];
    while (count--) {
        const char *name = string_at(reader, cursor_index(in, reader->strings.count));
        uint64_t kind = cursor_varint(in);
        args[event->arg_count] = (struct arg){.name = name, .value = cursor_varint(in)};
        event->arg_count += kind == RV_ARG_UNSIGNED;
    }
    if (event->arg_count)
        event->args = catalog_args(reader->catalog, args, event->arg_count);
    return !in->failed;
}

static bool read_row(struct chunk_reader *reader, struct cursor row, struct event *event)
{
    const uint64_t limits[RV_FIELD_COUNT] = {
        [RV_FIELD_TID] = INT32_MAX,
        [RV_FIELD_CPU] = MAX_CPUS,
        [RV_FIELD_NAME] = reader->strings.count,
        [RV_FIELD_DURATION] = INT64_MAX / 2,
        [RV_FIELD_PID] = INT32_MAX,
        [RV_FIELD_KIND] = reader->strings.count,
        [RV_FIELD_LEAD] = reader->time_ns + 1,
        [RV_FIELD_ARG_COUNT] = MAX_ARGS + 1,
        [RV_FIELD_PROCESS_NAME] = reader->strings.count,
    };
    uint64_t fields[RV_FIELD_COUNT] = {0}, mask = cursor_varint(&row);
    for (unsigned i = 0; i < RV_FIELD_COUNT; i++)
        if (mask >> i & 1)
            fields[i] = limits[i] ? cursor_index(&row, limits[i]) : cursor_varint(&row);
    event->tid = (pid_t)fields[RV_FIELD_TID];
    event->pid = (pid_t)fields[RV_FIELD_PID];
    event->cpu = (uint32_t)fields[RV_FIELD_CPU];
    event->state =
        fields[RV_FIELD_STATE] < THREAD_STATE_END ? fields[RV_FIELD_STATE] : THREAD_UNKNOWN;
    event->name = string_at(reader, fields[RV_FIELD_NAME]);
    event->process_name = string_at(reader, fields[RV_FIELD_PROCESS_NAME]);
    event->value = fields[RV_FIELD_VALUE];
    event->dur_ns = fields[RV_FIELD_DURATION];
    event->open_start = fields[RV_FIELD_FLAGS] & RV_FLAG_OPEN_START;
    event->open_end = fields[RV_FIELD_FLAGS] & RV_FLAG_OPEN_END;
    event->kind = string_at(reader, fields[RV_FIELD_KIND]);
    event->lead_ns = fields[RV_FIELD_LEAD];
    return read_args(reader, fields[RV_FIELD_ARG_COUNT], event) && !row.failed &&
           (event->tid || event->type > EVENT_SAMPLE);
}

bool chunk_reader_next(struct chunk_reader *reader, struct event *event)
{
    struct cursor *rows = &reader->sections[RV_ROWS];
    while (rows->left && !reader->failed) {
        uint64_t type = cursor_varint(rows);
        struct cursor row = cursor_sized(rows);
        reader->time_ns +=
            cursor_index(&reader->sections[RV_TIMES], reader->span.end_ns - reader->time_ns + 1);
        uint64_t code = cursor_index(&reader->sections[RV_STACKS], UINT32_MAX);
        uint64_t stack = code % 2 ? (reader->newest_stack += code / 2 + 1) : code / 2;
        reader->failed = stack >= reader->stacks.count || rows->failed ||
                         reader->sections[RV_TIMES].failed || reader->sections[RV_STACKS].failed;
        if (reader->failed)
            break;
        /* A row of an unknown type is read too, to stay in step with the arguments. */
        bool is_known = type != 0 && type < EVENT_TYPE_END;
        *event = (struct event){.type = is_known ? type : EVENT_TYPE_END,
                                .time_ns = reader->time_ns,
                                .stack = reader->stacks.items[stack]};
        bool is_sound = read_row(reader, row, event);
        if (is_known && is_sound)
            return true;
        reader->failed = is_known;
    }
    return false;
}

bool chunk_reader_failed(const struct chunk_reader *reader)
{
    return reader->failed;
}

size_t chunk_reader_memory(const struct chunk_reader *reader)
{
    return reader->plain_size + reader->stacks.count * sizeof *reader->stacks.items;
}
