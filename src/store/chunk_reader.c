#include "store/chunk_reader.h"

#include "base/text.h"
#include "event/plumbing.h"
#include "store/record.h"

struct named_frame {
    uint64_t address;
    uint32_t function, offset;
    uint32_t line; /* Of a place, if lines are wanted. */
    bool is_place;
};

struct jump {
    uint32_t from, to; /* In the frames. */
};

struct chunk_reader {
    struct catalog *catalog;
    struct buffer plain;
    struct cursor sections[RV_SECTION_END];
    VEC(const char *) strings;      /* The first is NULL. */
    VEC(uint32_t) stacks;           /* The catalog's id for each of the chunk's. */
    VEC(struct named_frame) frames; /* The last stands for an address in no mapping. */
    VEC(struct jump) jumps;
    struct buffer arg_texts; /* As valid UTF-8. */
    VEC(size_t) arg_text_offsets;
    size_t memory;

    /* The latest event's. */
    struct arg args[MAX_ARGS];
    VEC(struct branch) branches;

    struct range span;
    uint64_t time_ns, newest_stack;
    bool failed;
};

bool chunk_read_header(struct cursor *payload, struct chunk_header *header)
{
    header->stream = cursor_varint(payload);
    header->span.start_ns = cursor_index(payload, INT64_MAX / 2);
    header->span.end_ns = header->span.start_ns + cursor_index(payload, INT64_MAX / 2);
    return !payload->failed;
}

/* Whether the section has another entry, and the quota has room for it. */
static bool has_entry(struct chunk_reader *reader, struct cursor *section)
{
    if (section->left && !quota_take(&reader->catalog->quota, QUOTA_EVENTS, 1))
        cursor_fail(section);
    return section->left;
}

static bool unpack(struct chunk_reader *reader, struct cursor packed)
{
    if (!record_unpack(packed, RV_MAX_UNPACKED_SIZE, &reader->plain, &reader->catalog->quota))
        return false;
    reader->memory = reader->plain.count;
    struct cursor plain = cursor_over(reader->plain.items, reader->plain.count);
    while (has_entry(reader, &plain)) {
        uint64_t tag = cursor_varint(&plain);
        struct cursor section = cursor_sized(&plain);
        if (tag < RV_SECTION_END)
            reader->sections[tag] = section;
    }
    return !plain.failed;
}

/* Returns its line in the catalog, if lines are wanted. */
static uint32_t read_place(struct chunk_reader *reader, uint32_t function)
{
    struct catalog *catalog = reader->catalog;
    struct cursor *in = &reader->sections[RV_PLACES];
    uint64_t code = cursor_varint(in);
    struct source_line line = {.is_inlined = code % 2};
    line.file = reader->strings.items[cursor_index(in, reader->strings.count)] ?: "";
    line.number = (uint32_t)cursor_index(in, UINT32_MAX + UINT64_C(1));
    catalog->functions.items[function].kind = code / 2 < KIND_END ? code / 2 : KIND_PROGRAM;
    if (!line.number || !*line.file)
        line = (struct source_line){"", 0, line.is_inlined};
    return catalog->locator.locate && (line.number || line.is_inlined) ? catalog_line(catalog, line)
                                                                       : 0;
}

/* Finds the catalog's function for each of the chunk's frames. */
static void read_frames(struct chunk_reader *reader, struct catalog *catalog)
{
    struct cursor *sections = reader->sections;
    VEC(uint32_t) modules = {0};
    VEC(bool) have_places = {0};
    for (struct cursor *in = &sections[RV_MODULES]; has_entry(reader, in);) {
        const char *path = cursor_string(in);
        const char *build_id = cursor_string(in);
        uint64_t flags = cursor_varint(in);
        uint32_t id = catalog_module(catalog, path, build_id, flags & RV_MODULE_KERNEL);
        catalog->modules.items[id].has_places |= (flags & RV_MODULE_PLACES) != 0;
        catalog->modules.items[id].is_plumbing |= (flags & RV_MODULE_PLUMBING) != 0;
        vec_push(&modules, id);
        vec_push(&have_places, flags & RV_MODULE_PLACES);
    }
    uint64_t previous_module = 0, address = 0;
    for (struct cursor *in = &sections[RV_FUNCTIONS]; has_entry(reader, in);) {
        uint64_t module = cursor_index(in, modules.count);
        address = (module == previous_module ? address : 0) + cursor_varint(in);
        previous_module = module;
        uint64_t count = cursor_index(in, in->left);
        if (in->failed || !modules.items || !quota_take(&catalog->quota, QUOTA_EVENTS, count))
            break;
        uint32_t function = catalog_function(catalog, modules.items[module],
                                             cursor_string(&sections[RV_FUNCTION_NAMES]), address);
        if (catalog->modules.items[modules.items[module]].is_plumbing &&
            function_only_dispatches(&catalog->functions.items[function]))
            catalog->functions.items[function].kind = KIND_PLUMBING;
        bool is_place = have_places.items[module];
        uint32_t line = is_place ? read_place(reader, function) : 0;
        for (uint64_t start = address; count--;) {
            address += cursor_varint(in);
            vec_push(&reader->frames,
                     (struct named_frame){address, function, (uint32_t)(address - start), line,
                                          is_place});
        }
    }
    vec_free(&modules);
    vec_free(&have_places);
}

/* Reports leave plumbing out where it follows a runtime's function, or leads to one. */
static uint32_t add_frame(struct catalog *catalog, uint32_t above, const struct named_frame *frame)
{
    bool folds = !catalog->keeps_plumbing;
    if (folds && catalog->functions.items[frame->function].kind == KIND_PLUMBING &&
        stack_module(catalog, above)->has_places)
        return above;
    if (!frame->is_place)
        return catalog_frame(catalog, above, frame->function, frame->address);
    while (folds && (stack_module(catalog, above)->is_plumbing ||
                     stack_function(catalog, above)->kind == KIND_PLUMBING))
        above = catalog->stacks.items[above].parent;
    return catalog_stack_at(catalog, above, frame->function, frame->line);
}

static void read_stacks(struct chunk_reader *reader, struct catalog *catalog)
{
    /* Inlined calls add frames, but only to a stack's first MAX_STACK_DEPTH. */
    uint32_t deepest = catalog->locator.locate ? 2 * MAX_STACK_DEPTH : MAX_STACK_DEPTH;
    *vec_at(&reader->stacks, RV_STACK_CUT) = STACK_CUT;
    struct cursor *parents = &reader->sections[RV_NODE_PARENTS],
                  *in = &reader->sections[RV_NODE_FRAMES];
    while (has_entry(reader, parents)) {
        uint64_t parent = cursor_index(parents, reader->stacks.count);
        uint64_t frame = cursor_index(in, reader->frames.count);
        uint32_t above = reader->stacks.items[parent ? parent : reader->stacks.count - 1];
        if (in->failed || !reader->frames.items || catalog->stacks.items[above].depth > deepest) {
            cursor_fail(parents);
            break;
        }
        vec_push(&reader->stacks, add_frame(catalog, above, &reader->frames.items[frame]));
    }
}

static uint32_t read_jump_end(struct chunk_reader *reader)
{
    uint64_t code = cursor_index(&reader->sections[RV_JUMPS], reader->frames.count);
    return (uint32_t)(code ?: reader->frames.count) - 1;
}

static void read_jumps(struct chunk_reader *reader)
{
    if (!reader->sections[RV_JUMPS].left) {
        vec_free(&reader->frames);
        return;
    }
    vec_push(&reader->frames, (struct named_frame){.function = catalog_function(reader->catalog, 0,
                                                                                "[unknown]", 0)});
    while (has_entry(reader, &reader->sections[RV_JUMPS])) {
        uint32_t from = read_jump_end(reader);
        vec_push(&reader->jumps, (struct jump){from, read_jump_end(reader)});
    }
}

static void read_arg_texts(struct chunk_reader *reader)
{
    for (struct cursor *in = &reader->sections[RV_ARG_TEXTS]; has_entry(reader, in);) {
        char *valid = text_valid(cursor_string(in));
        vec_push(&reader->arg_text_offsets, reader->arg_texts.count);
        buffer_string(&reader->arg_texts, valid);
        free(valid);
    }
}

static bool any_failed(const struct chunk_reader *reader)
{
    for (unsigned tag = 0; tag < RV_SECTION_END; tag++)
        if (reader->sections[tag].failed)
            return true;
    return reader->failed || reader->catalog->quota.is_exceeded;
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
        for (struct cursor *in = &reader->sections[RV_STRINGS]; has_entry(reader, in);)
            vec_push(&reader->strings, catalog_text(catalog, cursor_string(in)));
        read_frames(reader, catalog);
        read_stacks(reader, catalog);
        read_jumps(reader);
        read_arg_texts(reader);
        reader->memory += reader->stacks.count * sizeof *reader->stacks.items +
                          reader->frames.count * sizeof *reader->frames.items +
                          reader->jumps.count * sizeof *reader->jumps.items +
                          reader->arg_texts.count + reader->arg_text_offsets.count * sizeof(size_t);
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
    vec_free(&reader->plain);
    vec_free(&reader->strings);
    vec_free(&reader->stacks);
    vec_free(&reader->frames);
    vec_free(&reader->jumps);
    vec_free(&reader->arg_texts);
    vec_free(&reader->arg_text_offsets);
    vec_free(&reader->branches);
    free(reader);
}

static const char *string_at(const struct chunk_reader *reader, uint64_t index)
{
    return index ? reader->strings.items[index] : "";
}

/* Kinds from a later version are passed over. */
static struct args read_args(struct chunk_reader *reader, uint64_t count)
{
    struct args args = {.items = reader->args};
    struct cursor *in = &reader->sections[RV_ARGS];
    while (count--) {
        struct arg arg = {.name = string_at(reader, cursor_index(in, reader->strings.count))};
        uint64_t kind = cursor_varint(in), code = cursor_varint(in);
        if (kind == RV_ARG_UNSIGNED) {
            arg.value = code;
        } else if (kind == RV_ARG_SIGNED) {
            arg.kind = ARG_SIGNED;
            arg.value = code >> 1 ^ -(code & 1);
        } else if (kind != RV_ARG_TEXT) {
            continue;
        } else if (code < reader->arg_text_offsets.count) {
            arg.kind = ARG_TEXT;
            arg.text = (char *)reader->arg_texts.items + reader->arg_text_offsets.items[code];
        } else {
            cursor_fail(in);
        }
        reader->args[args.count++] = arg;
    }
    return args;
}

static struct branch_end branch_end_at(const struct chunk_reader *reader, uint32_t index)
{
    const struct named_frame *frame = &reader->frames.items[index];
    return (struct branch_end){
        .address = frame->address, .function = frame->function, .offset = frame->offset};
}

static void read_branches(struct chunk_reader *reader, uint64_t count)
{
    struct cursor *in = &reader->sections[RV_BRANCHES];
    for (reader->branches.count = 0; count--;) {
        uint64_t code = cursor_index(in, reader->jumps.count << RV_BRANCH_FLAG_BITS);
        if (in->failed)
            return;
        struct jump jump = reader->jumps.items[code >> RV_BRANCH_FLAG_BITS];
        struct branch branch = {.from = branch_end_at(reader, jump.from),
                                .to = branch_end_at(reader, jump.to),
                                .mispredicted = code & RV_BRANCH_MISPREDICTED};
        if (code & RV_BRANCH_HAS_CYCLES)
            branch.cycles = (uint32_t)cursor_index(in, UINT32_MAX + UINT64_C(1));
        if (code & RV_BRANCH_HAS_COUNTERS)
            branch.counters = cursor_varint(in);
        vec_push(&reader->branches, branch);
    }
}

static struct waker take_waker(const struct chunk_reader *reader, const uint64_t *fields)
{
    return (struct waker){.name = string_at(reader, fields[RV_FIELD_NAME]),
                          .tid = (pid_t)(fields[RV_FIELD_VALUE] & INT32_MAX),
                          .pid = (pid_t)fields[RV_FIELD_OTHER_PID],
                          .evidence = evidence_named(string_at(reader, fields[RV_FIELD_EVIDENCE]))};
}

/* Gathers a row's fields into the event's member of the union. */
static void take_fields(struct chunk_reader *reader, const uint64_t *fields, struct args args,
                        struct event *event)
{
    const char *name = string_at(reader, fields[RV_FIELD_NAME]);
    const char *kind = string_at(reader, fields[RV_FIELD_KIND]);
    uint64_t value = fields[RV_FIELD_VALUE];
    switch (event->type) {
    case EVENT_THREAD:
        event->rename =
            (struct event_rename){name, string_at(reader, fields[RV_FIELD_PROCESS_NAME])};
        break;
    case EVENT_STATE:
        event->state.state =
            fields[RV_FIELD_STATE] < THREAD_STATE_END ? fields[RV_FIELD_STATE] : THREAD_UNKNOWN;
        break;
    case EVENT_SAMPLE:
        event->sample =
            (struct event_sample){.name = name,
                                  .weight = value,
                                  .cpu_ns = fields[RV_FIELD_DURATION],
                                  .cgroup = reader->strings.items[fields[RV_FIELD_CGROUP]],
                                  .args = args,
                                  .branches = reader->branches.items,
                                  .branch_count = (uint32_t)reader->branches.count,
                                  .in_guest = *kind && strcmp(kind, RV_KIND_GUEST) == 0};
        break;
    case EVENT_LOSS:
        event->loss = (struct event_loss){.reason = name, .count = value};
        break;
    case EVENT_MARK: {
        const struct arg *wall = args_find(args, RV_ARG_UNIX_TIME);
        event->mark = (struct event_mark){value, name, wall ? wall->value : 0};
        break;
    }
    case EVENT_TRIGGER:
    case EVENT_TRIGGER_END:
        args.items = args.count ? catalog_args(reader->catalog, args.items, args.count) : NULL;
        event->trigger = (struct event_trigger){
            value, name, kind, fields[RV_FIELD_LEAD], args, fields[RV_FIELD_GOROUTINE]};
        break;
    case EVENT_STINT:
        event->stint = (struct event_stint){
            value, fields[RV_FIELD_GOROUTINE], fields[RV_FIELD_LEAD],
            fields[RV_FIELD_STATE] < THREAD_GONE ? fields[RV_FIELD_STATE] : THREAD_UNKNOWN};
        break;
    case EVENT_WAKE:
        event->wake = (struct event_wake){take_waker(reader, fields), fields[RV_FIELD_LEAD]};
        if (!fields[RV_FIELD_EVIDENCE])
            event->wake.waker.evidence = EVIDENCE_WAKE;
        break;
    case EVENT_BLOCKER:
        event->wake.waker = take_waker(reader, fields);
        break;
    case EVENT_WAIT_OBJECT:
        event->object =
            (struct wait_object){.syscall = reader->strings.items[fields[RV_FIELD_NAME]],
                                 .name = reader->strings.items[fields[RV_FIELD_OBJECT]],
                                 .timeout_ns = value,
                                 .waited_on = waited_on_named(kind)};
        break;
    case EVENT_DELAY:
        event->dur_ns = fields[RV_FIELD_DURATION];
        event->delay =
            (struct event_delay){waited_on_named(kind), fields[RV_FIELD_LEAD],
                                 .object = reader->strings.items[fields[RV_FIELD_OBJECT]]};
        if (fields[RV_FIELD_EVIDENCE])
            event->delay.blocker = take_waker(reader, fields);
        break;
    default:
        break;
    }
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
        [RV_FIELD_CGROUP] = reader->strings.count,
        [RV_FIELD_BRANCH_COUNT] = MAX_BRANCHES + 1,
        [RV_FIELD_OBJECT] = reader->strings.count,
        [RV_FIELD_OTHER_PID] = INT32_MAX,
        [RV_FIELD_EVIDENCE] = reader->strings.count,
    };
    uint64_t fields[RV_FIELD_COUNT] = {0}, mask = cursor_varint(&row);
    for (unsigned i = 0; i < RV_FIELD_COUNT; i++)
        if (mask >> i & 1)
            fields[i] = limits[i] ? cursor_index(&row, limits[i]) : cursor_varint(&row);
    event->tid = (pid_t)fields[RV_FIELD_TID];
    event->pid = (pid_t)fields[RV_FIELD_PID];
    event->cpu = (uint32_t)fields[RV_FIELD_CPU];
    event->open_start = fields[RV_FIELD_FLAGS] & RV_FLAG_OPEN_START;
    event->open_end = fields[RV_FIELD_FLAGS] & RV_FLAG_OPEN_END;
    event->is_too_deep = fields[RV_FIELD_FLAGS] & RV_FLAG_TOO_DEEP;
    struct args args = read_args(reader, fields[RV_FIELD_ARG_COUNT]);
    read_branches(reader, fields[RV_FIELD_BRANCH_COUNT]);
    take_fields(reader, fields, args, event);
    bool needs_thread = event->type <= EVENT_WAIT_STACK || event->type >= EVENT_WAKE;
    return !row.failed && !reader->sections[RV_ARGS].failed &&
           !reader->sections[RV_BRANCHES].failed && (event->tid || !needs_thread);
}

bool chunk_reader_next(struct chunk_reader *reader, struct event *event)
{
    struct cursor *rows = &reader->sections[RV_ROWS];
    while (!reader->failed && has_entry(reader, rows)) {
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
        bool is_known = type != 0 && type < EVENT_STORED_END;
        *event = (struct event){.type = is_known ? type : EVENT_STORED_END,
                                .time_ns = reader->time_ns,
                                .stack = reader->stacks.items[stack]};
        /* A trigger's leaf is its function, even if that begins with an inlined call. */
        if (event->type == EVENT_TRIGGER)
            event->stack = catalog_real_stack(reader->catalog, event->stack);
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
    return reader->memory;
}
