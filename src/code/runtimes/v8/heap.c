#include "code/runtimes/v8/heap.h"

#define LARGEST_BYTE_ARRAY (1 << 20)
#define LONGEST_TEXT 1024
#define MOST_STRING_PARTS 256
#define KNOWN_MAPS 251
#define MOST_THREADS 4096
#define UNCOMPRESSED_SMI_SHIFT 31

enum { MAP_TYPE_AT = 12 };
enum { STRING_LENGTH_AT = 12, STRING_BODY_AT = 16, STRING_SECOND_AT = 24 };

/* The bits of a string's type. */
enum { SEQUENTIAL = 0, CONS = 1, EXTERNAL = 2, SLICED = 3, THIN = 5, SHAPE_MASK = 7 };
enum { ONE_BYTE = 8, UNCACHED = 16, FIRST_OTHER_TYPE = 128 };

const char *const v8_export_names[V8_EXPORT_END] = {
    [V8_MAJOR] = "_ZN2v88internal7Version6major_E",
    [V8_MINOR] = "_ZN2v88internal7Version6minor_E",
    [V8_SMI_SHIFT] = "v8dbg_SmiShiftSize",
    [TYPE_BYTECODE] = "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE",
    [TYPE_CODE] = "v8dbg_type_Code__CODE_TYPE",
    [TYPE_SCOPE_INFO] = "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE",
    [TYPE_SCRIPT] = "v8dbg_type_Script__SCRIPT_TYPE",
    [TYPE_SHARED] = "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
};

/* clang-format off */
static const struct v8_version versions[] = {
    /* V8    function shared  bytecode code             deopt                        heap */
    {10, 2,  24, 32,  16, 32, 32, 56,  16, 24, 40, 128, 2, 6, 7, false, false, false, 0, 16, 0x268}, /* Node 18 */
    {11, 3,  24, 32,  16, 32, 32, 54,  16, 24, 56, 0,   2, 6, 7, false, false, false, 0, 16, 0x240}, /* Node 20 */
    {12, 4,  32, 40,  16, 32, 24, 64,  8,  16, 52, 0,   2, 6, 7, false, false, false, 8, 24, 0x1b0}, /* Node 22 */
    {13, 6,  32, 40,  24, 40, 24, 64,  8,  16, 56, 0,   3, 7, 8, true,  true,  false, 8, 64, 0x238}, /* Node 24 */
    {14, 6,  32, 40,  24, 40, 24, 64,  8,  16, 56, 0,   3, 7, 8, true,  true,  true,  8, 64, 0x240}, /* Node 26 */
};
/* clang-format on */

/* The maps of strings and of the types in `constants` are read-only, and never move. */
struct known_map {
    uint64_t map;
    uint16_t type;
};

enum v8_status v8_heap_open(struct v8_heap *heap, const uint64_t exports[V8_EXPORT_END])
{
    uint32_t *constants = heap->constants;
    for (size_t i = 0; i < V8_EXPORT_END; i++)
        if (exports[i] &&
            !runtime_read(heap->runtime, exports[i], &constants[i], sizeof *constants))
            return V8_NOT_READY;
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        if (versions[i].major == constants[V8_MAJOR] && versions[i].minor == constants[V8_MINOR] &&
            constants[V8_SMI_SHIFT] == UNCOMPRESSED_SMI_SHIFT) {
            heap->version = &versions[i];
            heap->moment.runtime = heap->runtime;
            heap->moment.reads = read_cache_new(heap->runtime);
            heap->maps = must_calloc(KNOWN_MAPS, sizeof *heap->maps);
            return V8_READY;
        }
    }
    runtime_note(heap->runtime,
                 "JavaScript functions have no names, because this build of V8 (%u.%u) is not one "
                 "that Rearview knows; it reads Node 18, 20, 22, 24 and 26, and any other that is "
                 "given --perf-basic-prof",
                 constants[V8_MAJOR], constants[V8_MINOR]);
    return V8_UNKNOWN;
}

void v8_heap_free(struct v8_heap *heap)
{
    map_free_objects(&heap->threads);
    free(heap->moment.reads);
    free(heap->maps);
}

struct v8_thread {
    struct collections collections;
    uint64_t sought_ns;
    bool is_plausible; /* The counts look like counts. No symbol vouches for their place. */
};

static void find_collections(struct v8_heap *heap, struct v8_thread *thread, uint64_t object)
{
    const struct v8_version *version = heap->version;
    uint64_t at = object & -HEAP_PAGE_SIZE;
    if (version->page_metadata)
        at = runtime_read_word(heap->runtime, at + version->page_metadata);
    at = runtime_read_word(heap->runtime, at + version->metadata_heap);
    uint32_t counts[2];
    if (!at || !runtime_read(heap->runtime, at += version->heap_collections, counts, sizeof counts))
        return;
    if (at != thread->collections.address)
        thread->collections =
            (struct collections){.address = at, .epoch = ++heap->heap_count << 32};
    thread->is_plausible = counts[1] && counts[0] <= counts[1];
    moment_count(&heap->moment);
    thread->sought_ns = thread->collections.tried_ns;
}

void v8_heap_begin_step(struct v8_heap *heap, const struct stack_capture *capture, uint64_t context,
                        bool runs_javascript)
{
    if (heap->threads.count > MOST_THREADS)
        map_free_objects(&heap->threads);
    struct v8_thread *thread = map_object(&heap->threads, (uint32_t)capture->tid, sizeof *thread);
    struct moment *moment = &heap->moment;
    moment->collections = &thread->collections;
    moment_set_time(moment, capture);
    if (context && thread->sought_ns < moment->sample_ns)
        find_collections(heap, thread, context);
    moment_catch_up(moment);
    moment->is_settled = runs_javascript && thread->is_plausible;
}

/* UINT32_MAX if it is no object. */
static uint32_t type_of(const struct v8_heap *heap, uint64_t object)
{
    uint64_t map = v8_field(heap, object, 0);
    struct known_map *known = &heap->maps[map % KNOWN_MAPS];
    uint16_t type;
    if (is_object(map) && known->map == map)
        return known->type;
    if (!is_object(map) || !v8_read(heap, map - 1 + MAP_TYPE_AT, &type, sizeof type))
        return UINT32_MAX;
    bool is_fixed = type < FIRST_OTHER_TYPE;
    for (size_t i = TYPE_BYTECODE; i < V8_EXPORT_END; i++)
        is_fixed |= type == heap->constants[i];
    if (is_fixed)
        *known = (struct known_map){map, type};
    return type;
}

bool v8_is(const struct v8_heap *heap, uint64_t object, enum v8_export type)
{
    return type_of(heap, object) == heap->constants[type];
}

void v8_read_bytes(const struct v8_heap *heap, uint64_t array, struct buffer *bytes)
{
    uint64_t length = v8_field(heap, array, LENGTH_AT);
    size_t size = is_smi(length) && smi_value(length) <= LARGEST_BYTE_ARRAY ? smi_value(length) : 0;
    vec_reserve(bytes, size);
    bytes->count =
        size ? read_cache_some(heap->moment.reads, array - 1 + ARRAY_HEADER, bytes->items, size)
             : 0;
}

struct string_walk {
    const struct v8_heap *heap;
    string_visitor *visit;
    void *context;
    unsigned parts_left;
};

static bool visit_units(const struct string_walk *walk, uint64_t address, size_t size, size_t width)
{
    uint8_t bytes[16384];
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = MIN(size - done, sizeof bytes);
        if (!v8_read(walk->heap, address + done, bytes, piece))
            return false;
        walk->visit(walk->context, cursor_over(bytes, piece), width);
    }
    return true;
}

static uint32_t length_of(const struct v8_heap *heap, uint64_t string)
{
    return (uint32_t)read_cache_number(heap->moment.reads, string - 1 + STRING_LENGTH_AT, 4);
}

/* The units from `from` up to `to`, as far as the string has them. */
static bool visit_part(struct string_walk *walk, uint64_t string, uint64_t from, uint64_t to)
{
    const struct v8_heap *heap = walk->heap;
    uint32_t type = type_of(heap, string);
    if (type >= FIRST_OTHER_TYPE || !walk->parts_left)
        return false;
    walk->parts_left--;
    to = MIN(to, length_of(heap, string));
    if (from >= to)
        return true;
    size_t width = type & ONE_BYTE ? 1 : 2;
    if ((type & SHAPE_MASK) == SEQUENTIAL)
        return visit_units(walk, string - 1 + STRING_BODY_AT + from * width, (to - from) * width,
                           width);
    uint64_t first = v8_field(heap, string, STRING_BODY_AT);
    uint64_t second = v8_field(heap, string, STRING_SECOND_AT);
    switch (type & SHAPE_MASK) {
    case EXTERNAL:
        return !(type & UNCACHED) &&
               visit_units(walk, second + from * width, (to - from) * width, width);
    case THIN:
        return visit_part(walk, first, from, to);
    case SLICED:
        return visit_part(walk, first, from + smi_value(second), to + smi_value(second));
    case CONS: {
        uint64_t middle = length_of(heap, first);
        return visit_part(walk, first, from, to) &&
               (to <= middle || visit_part(walk, second, MAX(from, middle) - middle, to - middle));
    }
    default:
        return false;
    }
}

bool v8_visit_string(const struct v8_heap *heap, uint64_t string, uint32_t most,
                     string_visitor *visit, void *context)
{
    return visit_part(&(struct string_walk){heap, visit, context, MOST_STRING_PARTS}, string, 0,
                      most);
}

/* Half of a surrogate pair comes out as invalid UTF-8, which readers replace. */
static void append_utf8(void *context, struct cursor units, size_t width)
{
    while (units.left) {
        uint32_t unit = (uint32_t)cursor_fixed(&units, width);
        uint8_t low = 0x80 | (unit & 0x3f);
        if (unit < 0x80)
            buffer_bytes(context, &(uint8_t){(uint8_t)unit}, 1);
        else if (unit < 0x800)
            buffer_bytes(context, (uint8_t[]){(uint8_t)(0xc0 | unit >> 6), low}, 2);
        else
            buffer_bytes(context,
                         (uint8_t[]){(uint8_t)(0xe0 | unit >> 12), 0x80 | (unit >> 6 & 0x3f), low},
                         3);
    }
}

char *v8_read_text(const struct v8_heap *heap, uint64_t string)
{
    struct buffer text = {0};
    if (v8_visit_string(heap, string, LONGEST_TEXT, append_utf8, &text) && text.count)
        buffer_string(&text, "");
    else
        vec_free(&text);
    return (char *)text.items;
}
