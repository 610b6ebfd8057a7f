#include "code/runtimes/v8/functions.h"

#define MEMORY_LIMIT (16 * MIB)
#define LONGEST_SOURCE (32 * MIB)
#define MOST_LINES (2 * MIB)
#define MOST_INLINE_LOCALS 75 /* From this many on, a ScopeInfo has their names in a table. */

enum { SCRIPT_SOURCE_AT = 8, SCRIPT_NAME_AT = 16, SCRIPT_FIRST_LINE_AT = 24, SCRIPT_ID_AT = 64 };
enum { SCOPE_FLAGS_AT = 8, SCOPE_LOCALS_AT = 24, SCOPE_REST_AT = 32 };
enum { SCOPE_HAS_NAME = 3 << 12, SCOPE_HAS_INFERRED_NAME = 1 << 14 };

struct line_end {
    uint32_t position;
};

struct script {
    uint64_t id, read_ns;
    char *file;          /* NULL if it has no name. */
    uint32_t first_line; /* 0 if the source could not be read. */
    VEC(struct line_end) line_ends;

    uint32_t length; /* Of what has been read. */
    bool follows_return;
};

struct function {
    uint64_t name_field, script_field,
        script_id; /* While these stay the same, so does the function. */
    uint64_t place;
    bool is_compiled;
    struct lease lease;
};

static void find_line_ends(void *context, struct cursor units, size_t width)
{
    struct script *script = context;
    for (; units.left; script->length++) {
        uint32_t unit = width == 1 ? cursor_u8(&units) : cursor_u16(&units);
        bool ends_line =
            unit == '\r' || (unit == '\n' && !script->follows_return) || unit >> 1 == 0x2028 >> 1;
        script->follows_return = unit == '\r';
        if (ends_line && script->line_ends.count < MOST_LINES)
            vec_push(&script->line_ends, (struct line_end){script->length});
    }
}

static void clear_script(struct script *script)
{
    free(script->file);
    vec_free(&script->line_ends);
    *script = (struct script){0};
}

static void read_script(struct js_functions *functions, uint64_t address)
{
    const struct v8_heap *heap = &functions->heap;
    uint64_t id = v8_is(heap, address, TYPE_SCRIPT) ? v8_field(heap, address, SCRIPT_ID_AT) + 1 : 0;
    struct script *script = map_object(&functions->scripts, address, sizeof *script);
    functions->memory += sizeof *script;
    if (script->id == id)
        return;
    clear_script(script);
    if (!id)
        return;
    script->id = id;
    script->read_ns = clock_now_ns(heap->moment.clock);
    script->file = v8_read_text(heap, v8_field(heap, address, SCRIPT_NAME_AT));
    if (v8_visit_string(heap, v8_field(heap, address, SCRIPT_SOURCE_AT), LONGEST_SOURCE,
                        find_line_ends, script))
        script->first_line = smi_value(v8_field(heap, address, SCRIPT_FIRST_LINE_AT)) + 1;
    functions->memory += script->line_ends.capacity * sizeof(struct line_end) +
                         (script->file ? strlen(script->file) : 0);
}

static uint32_t line_at(const struct script *script, uint32_t position)
{
    if (!script->first_line || position > script->length || script->line_ends.count == MOST_LINES)
        return 0;
    return script->first_line +
           (position ? (uint32_t)vec_rank(&script->line_ends, position, position - 1) : 0);
}

/* Once a function has been compiled, its name and start are in its ScopeInfo, among fields that it
 * may or may not have. The caller frees the name, which may be NULL. */
static char *read_scope(const struct v8_heap *heap, uint64_t scope, uint32_t *start)
{
    bool is_early = heap->version->has_early_positions;
    uint64_t word = v8_field(heap, scope, SCOPE_FLAGS_AT);
    uint32_t flags = is_early ? (uint32_t)word : smi_value(word);
    uint64_t locals = smi_value(v8_field(heap, scope, SCOPE_LOCALS_AT));
    uint64_t at =
        SCOPE_REST_AT + 8 * (2 * is_early + locals + (locals < MOST_INLINE_LOCALS ? locals : 1));
    char *name = NULL;
    if (flags & SCOPE_HAS_NAME) {
        name = v8_read_text(heap, v8_field(heap, scope, at));
        at += 16;
    }
    if (flags & SCOPE_HAS_INFERRED_NAME) {
        name = name ?: v8_read_text(heap, v8_field(heap, scope, at));
        at += 8;
    }
    word = v8_field(heap, scope, is_early ? SCOPE_REST_AT : at);
    *start = is_smi(word) ? smi_value(word) : NO_POSITION;
    return name;
}

static enum place_kind kind_of_file(const char *file)
{
    return strncmp(file, "node:", 5) == 0   ? KIND_STANDARD
           : strstr(file, "/node_modules/") ? KIND_LIBRARY
                                            : KIND_PROGRAM;
}

static uint64_t read_place(struct js_functions *functions, struct function *function)
{
    const struct v8_heap *heap = &functions->heap;
    uint32_t start = NO_POSITION;
    function->is_compiled = v8_is(heap, function->name_field, TYPE_SCOPE_INFO);
    char *name = function->is_compiled ? read_scope(heap, function->name_field, &start)
                                       : v8_read_text(heap, function->name_field);
    read_script(functions, function->script_field);
    const struct script *script = map_pointer(&functions->scripts, function->script_field);
    const char *file = script->file ?: "";
    struct place place = {.file = strncmp(file, "file:///", 8) == 0 ? file + 7 : file,
                          .line = line_at(script, start),
                          .kind = script->id ? kind_of_file(file) : KIND_STANDARD,
                          .file_is_module = true};
    if (!name && script->id)
        name = !start       ? must_strdup("(top-level)")
               : place.line ? must_format("(anonymous:%u)", place.line)
                            : must_strdup("(anonymous)");
    place.name = name;
    uint64_t address = name ? runtime_place(heap->runtime, &place) : 0;
    free(name);
    return address;
}

static void check_function(struct js_functions *functions, uint64_t shared,
                           struct function *function)
{
    struct v8_heap *heap = &functions->heap;
    uint64_t words[8] = {0};
    v8_read(heap, shared - 1, words, sizeof words);
    uint64_t name = words[heap->version->shared_name / 8],
             script = words[heap->version->shared_script / 8];
    uint64_t id = v8_field(heap, script, SCRIPT_ID_AT), before = function->place;
    bool is_same = before && id == function->script_id;
    if (!is_same || name != function->name_field || script != function->script_field) {
        function->script_id = id;
        function->name_field = name;
        function->script_field = script;
        function->place = v8_is(heap, shared, TYPE_SHARED) ? read_place(functions, function) : 0;
    }
    lease_renew(&function->lease, &heap->moment,
                is_same && before == function->place ? FOUND_SAME : FOUND_NEW);
    function->lease.is_long &= function->is_compiled; /* Only then does it have a line. */
    function->lease.is_alive &= function->place != 0;
}

static const struct function *function_at(struct js_functions *functions, uint64_t shared,
                                          enum wanted wanted)
{
    static const struct function none;
    if (!is_object(shared))
        return &none;
    if (functions->memory > MEMORY_LIMIT)
        js_functions_free(functions);
    size_t count = functions->by_shared.count;
    struct function *function = map_object(&functions->by_shared, shared, sizeof *function);
    functions->memory +=
        (functions->by_shared.count - count) * (sizeof *function + 2 * sizeof(struct map_entry));
    if (lease_is_over(&function->lease, &functions->heap.moment, wanted))
        check_function(functions, shared, function);
    return function;
}

uint64_t js_function_at_sample(struct js_functions *functions, uint64_t shared)
{
    const struct function *function = function_at(functions, shared, AS_OF_SAMPLE);
    return lease_covers(&function->lease, &functions->heap.moment) ? function->place : 0;
}

bool js_function_is_older(struct js_functions *functions, uint64_t shared)
{
    const struct function *function = function_at(functions, shared, AS_OF_NOW);
    const struct script *script = map_pointer(&functions->scripts, function->script_field);
    return function->place && script && script->id == function->script_id + 1 &&
           script->read_ns <= functions->heap.moment.sample_ns;
}

uint64_t js_function_id(struct js_functions *functions, uint64_t shared)
{
    const struct function *function = function_at(functions, shared, AS_OF_NOW);
    return function->place ? function->place ^ function->script_id : 0;
}

uint64_t js_function_place(struct js_functions *functions, uint64_t shared, uint32_t position,
                           bool is_inlined)
{
    const struct function *function = function_at(functions, shared, AS_OF_NOW);
    if (!function->place || function->place == PLACE_UNKNOWN ||
        (position == NO_POSITION && !is_inlined))
        return function->place;
    struct place place = runtime_place_at(functions->heap.runtime, function->place);
    place.line =
        line_at(map_pointer(&functions->scripts, function->script_field), position) ?: place.line;
    place.is_inlined = is_inlined;
    return runtime_place(functions->heap.runtime, &place);
}

void js_functions_free(struct js_functions *functions)
{
    map_each (entry, &functions->scripts)
        clear_script(entry->pointer);
    map_free_objects(&functions->scripts);
    map_free_objects(&functions->by_shared);
    functions->memory = 0;
}
