#include "export/html/columns.h"

#include "base/file.h"
#include "base/units.h"
#include "export/json_parts.h"

enum column {
    COLUMN_STACK_PARENT, /* How far back it is, times two, plus one for start-up code. */
    COLUMN_STACK_LABEL,
    COLUMN_GAP, /* From the end of the row's last item. */
    COLUMN_LENGTH,
    COLUMN_COST, /* Less the length, zigzag-coded. */
    COLUMN_WHAT,
    COLUMN_DETAIL,
    COLUMN_COUNT,
    COLUMN_FLAGS, /* Times eight, plus the type. */
    COLUMN_END
};

struct writer {
    struct lanes *lanes;
    const struct catalog *catalog;
    struct json json;
    struct buffer columns[COLUMN_END];
    VEC(uint32_t) stack_ids; /* By the catalog's id. Zero for a stack that is not used. */
    uint32_t stack_count;
    struct stack_path unnumbered;
    VEC(bool) has_rows;      /* By thread. */
    struct map timed_events; /* By the address of the name. */
};

static uint32_t number_stack(struct writer *writer, uint32_t stack)
{
    const struct catalog *catalog = writer->catalog;
    uint32_t *ids = writer->stack_ids.items;
    for (uint32_t node = stack; node && !ids[node]; node = catalog->stacks.items[node].parent)
        vec_push(&writer->unnumbered, node);
    while (writer->unnumbered.count) {
        uint32_t id = writer->unnumbered.items[--writer->unnumbered.count];
        const struct stack_node *node = &catalog->stacks.items[id];
        const struct function *function = stack_function(catalog, id);
        ids[id] = ++writer->stack_count;
        buffer_varint(&writer->columns[COLUMN_STACK_PARENT],
                      (uint64_t)(ids[id] - ids[node->parent]) * 2 + stack_is_startup(catalog, id));
        buffer_varint(&writer->columns[COLUMN_STACK_LABEL],
                      lanes_label(writer->lanes,
                                  (struct label){function->name, function->module, node->line}));
    }
    return ids[stack];
}

static bool is_timed(const struct writer *writer, const struct lane *lane)
{
    return lane->kind == LANE_STATES || lane->kind == LANE_SLICES ||
           map_number(&writer->timed_events, (uintptr_t)lane->event);
}

static void put_items(struct writer *writer, const struct lane *lane, const struct item *items,
                      size_t count)
{
    bool has_stacks = lane->kind == LANE_STATES || lane->kind == LANE_SAMPLES;
    bool costs_time = is_timed(writer, lane);
    uint64_t at_ns = writer->lanes->range.start_ns;
    for (const struct item *item = items; item < items + count; item++) {
        uint64_t start_ns = MAX(item->start_ns, at_ns), length_ns = minus(item->end_ns, start_ns);
        uint64_t cost = costs_time ? item->ns : lane->kind == LANE_COUNTER ? 0 : item->weight;
        uint64_t fields[COLUMN_END] = {
            [COLUMN_GAP] = start_ns - at_ns,
            [COLUMN_LENGTH] = length_ns,
            [COLUMN_COST] = cost >= length_ns ? (cost - length_ns) * 2 : (length_ns - cost) * 2 - 1,
            [COLUMN_WHAT] = has_stacks ? number_stack(writer, item->what) : item->what,
            [COLUMN_DETAIL] = item->detail,
            [COLUMN_COUNT] = item->count,
            [COLUMN_FLAGS] = item->flags * 8U + item->type,
        };
        for (enum column column = COLUMN_GAP; column < COLUMN_END; column++)
            buffer_varint(&writer->columns[column], fields[column]);
        at_ns = start_ns + length_ns;
    }
}

static void put_row(struct writer *writer, const struct lane *lane, const struct item *items,
                    size_t count)
{
    struct json *json = &writer->json;
    json_open(json, NULL, '{');
    json_number(json, "kind", lane->kind);
    json_number(json, "thread", lane->thread);
    json_number(json, "depth", items->depth);
    json_number(json, "size", count);
    if (lane->event) {
        json_string(json, "event", lane->event);
        json_bool(json, "timed", is_timed(writer, lane));
    }
    if (lane->track) {
        json_open(json, "track", '{');
        json_number(json, "id", lane->track);
        json_track(json, "name", writer->catalog->tracks.items[lane->track]);
        json_close(json, '}');
    }
    if (lane->kind == LANE_COUNTER) {
        json_open(json, "values", '[');
        for (size_t i = 0; i < count; i++)
            json_double(json, NULL, items[i].value);
        json_close(json, ']');
    }
    json_close(json, '}');
    put_items(writer, lane, items, count);
}

static int by_depth(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    return ORDER(a->depth, b->depth) ?: ORDER(a->end_ns, b->end_ns) ?: ORDER(a->start_ns, b->start_ns);
}

static void put_rows(struct writer *writer)
{
    vec_each (lane, writer->lanes)
        vec_each (item, &lane->items)
            if (lane->event && item->ns)
                map_set_number(&writer->timed_events, (uintptr_t)lane->event, 1);
    json_open(&writer->json, "rows", '[');
    vec_each (lane, writer->lanes) {
        if (lane->kind == LANE_SLICES || lane->kind == LANE_LOSS)
            vec_sort(&lane->items, by_depth);
        const struct item *items = lane->items.items;
        for (size_t first = 0, end = 0; first < lane->items.count; first = end) {
            while (end < lane->items.count && items[end].depth == items[first].depth)
                end++;
            put_row(writer, lane, items + first, end - first);
        }
        *vec_at(&writer->has_rows, lane->thread) = true;
    }
    json_close(&writer->json, ']');
}

static void put_threads(struct writer *writer)
{
    struct json *json = &writer->json;
    json_open(json, "threads", '[');
    for (size_t id = 0; id < writer->has_rows.count; id++) {
        const struct thread *thread = &writer->catalog->threads.items[id];
        if (!writer->has_rows.items[id])
            continue;
        json_open(json, NULL, '{');
        json_number(json, "id", id);
        json_signed(json, "pid", thread->pid);
        json_signed(json, "tid", thread->tid);
        json_string(json, "name", thread->name);
        json_string(json, "process", thread->process_name);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_labels(struct writer *writer)
{
    struct json *json = &writer->json;
    json_each (json, "labels", entry, &writer->lanes->labels.entries) {
        const struct label *label = (const void *)entry->bytes;
        const struct module_name *module = &writer->catalog->modules.items[label->module];
        const struct source_line *line = &writer->catalog->lines.items[label->line];
        json_string(json, "name", label->name);
        json_string(json, "module", path_base(module->path));
        if (module->is_kernel)
            json_bool(json, "kernel", true);
        if (line->number) {
            json_string(json, "file", line->file);
            json_number(json, "line", line->number);
        }
        if (line->is_inlined)
            json_bool(json, "inlined", true);
    }
}

static void put_thinning(struct writer *writer)
{
    static const char *const keys[REGION_END] = {"grains_away", "grains_near"};
    const struct lanes *lanes = writer->lanes;
    struct json *json = &writer->json;
    uint64_t whole_ns = lanes->range.end_ns - lanes->range.start_ns;
    for (enum region region = 0; region < REGION_END; region++) {
        json_open(json, keys[region], '[');
        for (enum lane_kind kind = 0; kind < LANE_KIND_END; kind++)
            json_number(json, NULL, MIN(lanes->levels[kind][region].grain_ns, whole_ns));
        json_close(json, ']');
    }
    json_number(json, "too_deep", lanes->too_deep);
    json_number(json, "without_args", lanes->without_args);
}

void columns_write(struct lanes *lanes, const struct catalog *catalog, FILE *tables,
                   struct buffer *columns)
{
    struct writer writer = {.lanes = lanes, .catalog = catalog, .json.out = tables};
    struct json *json = &writer.json;
    (void)vec_at(&writer.stack_ids, catalog->stacks.count);
    json_open(json, NULL, '{');
    put_rows(&writer);
    put_threads(&writer);
    put_labels(&writer);
    put_thinning(&writer);
    json_number(json, "stack_count", writer.stack_count);
    /* The page parses a detail only when it is looked at. */
    json_open(json, "details", '[');
    vec_each (detail, &lanes->details.entries)
        json_string(json, NULL, detail->bytes);
    json_close(json, ']');
    json_close(json, '}');

    for (enum column column = 0; column < COLUMN_END; column++) {
        buffer_bytes(columns, writer.columns[column].items, writer.columns[column].count);
        vec_free(&writer.columns[column]);
    }
    vec_free(&writer.stack_ids);
    vec_free(&writer.unnumbered);
    vec_free(&writer.has_rows);
    map_free(&writer.timed_events);
}
