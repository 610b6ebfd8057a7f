/* pprof's profile.proto, compressed with gzip. The value types are those of Go's CPU and block
 * profiles, which every store knows. Frames have their names already, so they carry no address. */
#include <libdeflate.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "export/export.h"
#include "export/proto.h"

#define COMPRESSION_LEVEL 6

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
};
enum { VALUE_TYPE = 1, VALUE_UNIT = 2 };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2, SAMPLE_LABEL = 3 };
enum { LABEL_KEY = 1, LABEL_TEXT = 2, LABEL_NUMBER = 3 };
enum {
    MAPPING_ID = 1,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_FILES = 8,
    MAPPING_HAS_LINES = 9,
    MAPPING_HAS_INLINED = 10,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

struct pprof {
    const struct merged *merged;
    const struct catalog *catalog;
    struct buffer out;
    struct intern strings, functions, locations;
    VEC(uint32_t) stack_locations; /* By the stack of the innermost call; 0 if not yet known. */
    uint32_t main_module;
    VEC(bool) has_lines; /* By module. */
    VEC(uint32_t) scratch, sample_locations;
};

/* pprof prints names as they are, to terminals too. */
static uint32_t string_id(struct pprof *pprof, const char *text)
{
    char *safe = text_printable(text);
    uint32_t id = intern_text(&pprof->strings, safe) - 1;
    free(safe);
    return id;
}

static void put_value_type(struct pprof *pprof, uint32_t field, const char *type, const char *unit)
{
    size_t message = proto_begin(&pprof->out, field);
    proto_uint(&pprof->out, VALUE_TYPE, string_id(pprof, type));
    proto_uint(&pprof->out, VALUE_UNIT, string_id(pprof, unit));
    proto_end(&pprof->out, message);
}

static void put_header(struct pprof *pprof)
{
    const struct merged *merged = pprof->merged;
    uint64_t period = 1;
    if (merged->measure == MEASURE_WAITS) {
        put_value_type(pprof, PROFILE_SAMPLE_TYPE, "contentions", "count");
        put_value_type(pprof, PROFILE_SAMPLE_TYPE, "delay", "nanoseconds");
        put_value_type(pprof, PROFILE_PERIOD_TYPE, "contentions", "count");
    } else if (merged->measure == MEASURE_CALLS) {
        put_value_type(pprof, PROFILE_SAMPLE_TYPE, "calls", "count");
        put_value_type(pprof, PROFILE_SAMPLE_TYPE, "wall", "nanoseconds");
        put_value_type(pprof, PROFILE_PERIOD_TYPE, "calls", "count");
    } else {
        const char *type = merged->is_timed ? "cpu" : merged->event,
                   *unit = merged->is_timed ? "nanoseconds" : "count";
        put_value_type(pprof, PROFILE_SAMPLE_TYPE, "samples", "count");
        put_value_type(pprof, PROFILE_SAMPLE_TYPE, type, unit);
        put_value_type(pprof, PROFILE_PERIOD_TYPE, type, unit);
        period = MAX(merged->total.cost / MAX(merged->total.count, 1), 1);
    }
    proto_uint(&pprof->out, PROFILE_PERIOD, period);
    proto_uint(&pprof->out, PROFILE_TIME, merged->start_unix_ns);
    proto_uint(&pprof->out, PROFILE_DURATION,
               merged->start_unix_ns ? minus(merged->end_unix_ns, merged->start_unix_ns)
                                     : merged->length_ns);
}

/* Without a system name, pprof leaves the name alone. With one it strips what is in brackets. */
static uint32_t function_id(struct pprof *pprof, uint32_t stack)
{
    uint32_t key[] = {string_id(pprof, stack_function(pprof->catalog, stack)->name),
                      string_id(pprof, stack_line(pprof->catalog, stack)->file)};
    size_t known = pprof->functions.entries.count;
    uint32_t id = intern_bytes(&pprof->functions, key, sizeof key);
    if (id > known) {
        size_t message = proto_begin(&pprof->out, PROFILE_FUNCTION);
        proto_uint(&pprof->out, FUNCTION_ID, id);
        proto_uint(&pprof->out, FUNCTION_NAME, key[0]);
        proto_uint(&pprof->out, FUNCTION_FILE, key[1]);
        proto_end(&pprof->out, message);
    }
    return id;
}

/* The program, and not library, that has the most of the profile under it; 0 if there is none. */
static uint32_t find_main_module(const struct merged *merged)
{
    const struct catalog *catalog = merged->catalog;
    uint64_t *counts = must_calloc(catalog->modules.count, sizeof *counts);
    vec_each (row, &merged->rows) {
        uint32_t outermost = 0;
        for (uint32_t stack = row->stack; stack; stack = catalog->stacks.items[stack].parent)
            outermost = stack_function(catalog, stack)->module ?: outermost;
        counts[outermost] += row->amount.count;
    }
    uint32_t best = 0;
    for (uint32_t id = 1; id < catalog->modules.count; id++) {
        const struct module_name *module = &catalog->modules.items[id];
        bool is_program =
            module->path[0] == '/' && !module->is_kernel && !strstr(path_base(module->path), ".so");
        if (is_program && (!best || counts[id] > counts[best]))
            best = id;
    }
    free(counts);
    return best;
}

/* Turns a module's id into its place among the mappings, and back. The first is taken to be the
 * program's, and Parca refuses a profile whose ids do not count up from 1. */
static uint32_t swap_main(const struct pprof *pprof, uint32_t id)
{
    return id == pprof->main_module ? 0 : id ?: pprof->main_module;
}

/* A location is a frame and all that is inlined into it. This gives the stack above those. */
static uint32_t above_location(const struct catalog *catalog, uint32_t stack)
{
    return catalog->stacks.items[catalog_real_stack(catalog, stack)].parent;
}

static uint32_t add_location(struct pprof *pprof, uint32_t innermost)
{
    const struct catalog *catalog = pprof->catalog;
    uint32_t module = stack_function(catalog, innermost)->module;
    pprof->scratch.count = 0;
    vec_push(&pprof->scratch, module);
    for (uint32_t stack = innermost, end = above_location(catalog, innermost); stack != end;
         stack = catalog->stacks.items[stack].parent) {
        vec_push(&pprof->scratch, function_id(pprof, stack));
        vec_push(&pprof->scratch, stack_line(catalog, stack)->number);
    }
    size_t known = pprof->locations.entries.count;
    const uint32_t *key = pprof->scratch.items;
    uint32_t id = intern_bytes(&pprof->locations, key, pprof->scratch.count * sizeof *key);
    if (id <= known)
        return id;
    *vec_at(&pprof->has_lines, module) |= catalog->stacks.items[innermost].line != 0;
    size_t message = proto_begin(&pprof->out, PROFILE_LOCATION);
    proto_uint(&pprof->out, LOCATION_ID, id);
    proto_uint(&pprof->out, LOCATION_MAPPING, swap_main(pprof, module) + UINT64_C(1));
    for (size_t i = 1; i < pprof->scratch.count; i += 2) {
        size_t line = proto_begin(&pprof->out, LOCATION_LINE);
        proto_uint(&pprof->out, LINE_FUNCTION, key[i]);
        proto_uint(&pprof->out, LINE_NUMBER, key[i + 1]);
        proto_end(&pprof->out, line);
    }
    proto_end(&pprof->out, message);
    return id;
}

static void put_label(struct pprof *pprof, const char *key, uint32_t field, uint64_t value)
{
    if (!value) /* Readers take a zero or an empty text for no label. */
        return;
    size_t message = proto_begin(&pprof->out, SAMPLE_LABEL);
    proto_uint(&pprof->out, LABEL_KEY, string_id(pprof, key));
    proto_uint(&pprof->out, field, value);
    proto_end(&pprof->out, message);
}

static void put_sample(struct pprof *pprof, const struct tally *row)
{
    const struct catalog *catalog = pprof->catalog;
    pprof->sample_locations.count = 0;
    for (uint32_t stack = row->stack; stack; stack = above_location(catalog, stack)) {
        uint32_t *location = vec_at(&pprof->stack_locations, stack);
        if (!*location)
            *location = add_location(pprof, stack);
        vec_push(&pprof->sample_locations, *location);
    }

    struct buffer *out = &pprof->out;
    size_t message = proto_begin(out, PROFILE_SAMPLE);
    size_t packed = proto_begin(out, SAMPLE_LOCATIONS);
    vec_each (location, &pprof->sample_locations)
        buffer_varint(out, *location);
    proto_end(out, packed);
    packed = proto_begin(out, SAMPLE_VALUES);
    buffer_varint(out, row->amount.count);
    buffer_varint(out, row->amount.cost);
    proto_end(out, packed);
    /* Stores make a series for each set of texts and drop numbers, which suits ids. */
    const struct merged_thread *thread = &pprof->merged->threads.items[row->thread];
    put_label(pprof, "host", LABEL_TEXT, string_id(pprof, thread->host));
    put_label(pprof, "process", LABEL_TEXT, string_id(pprof, thread->process_name));
    put_label(pprof, "thread", LABEL_TEXT, string_id(pprof, thread->name));
    put_label(pprof, "pid", LABEL_NUMBER, (uint32_t)thread->pid);
    put_label(pprof, "tid", LABEL_NUMBER, (uint32_t)thread->tid);
    proto_end(out, message);
}

static void put_mapping(struct pprof *pprof, uint32_t place)
{
    uint32_t index = swap_main(pprof, place);
    const struct module_name *module = &pprof->catalog->modules.items[index];
    struct buffer *out = &pprof->out;
    size_t message = proto_begin(out, PROFILE_MAPPING);
    proto_uint(out, MAPPING_ID, place + UINT64_C(1));
    proto_uint(out, MAPPING_FILE, string_id(pprof, index ? module->path : "[none]"));
    proto_uint(out, MAPPING_BUILD_ID, string_id(pprof, module->build_id));
    proto_uint(out, MAPPING_HAS_FUNCTIONS, true);
    for (uint32_t field = MAPPING_HAS_FILES; field <= MAPPING_HAS_INLINED; field++)
        proto_uint(out, field, *vec_at(&pprof->has_lines, index));
    proto_end(out, message);
}

static void write_compressed(const struct buffer *plain, FILE *out)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!compressor)
        abort();
    size_t room = libdeflate_gzip_compress_bound(compressor, plain->count);
    void *packed = must_realloc(NULL, room, 1);
    fwrite(packed, 1,
           libdeflate_gzip_compress(compressor, plain->items, plain->count, packed, room), out);
    free(packed);
    libdeflate_free_compressor(compressor);
}

void export_pprof(const struct merged *merged, FILE *out)
{
    struct pprof pprof = {
        .merged = merged, .catalog = merged->catalog, .main_module = find_main_module(merged)};
    string_id(&pprof, "");
    put_header(&pprof);
    vec_each (row, &merged->rows)
        put_sample(&pprof, row);
    for (uint32_t place = 0; place < pprof.catalog->modules.count; place++)
        put_mapping(&pprof, place);
    vec_each (string, &pprof.strings.entries)
        proto_bytes(&pprof.out, PROFILE_STRING, string->bytes, string->size);
    write_compressed(&pprof.out, out);
    vec_free(&pprof.out);
    intern_free(&pprof.strings);
    intern_free(&pprof.functions);
    intern_free(&pprof.locations);
    vec_free(&pprof.stack_locations);
    vec_free(&pprof.has_lines);
    vec_free(&pprof.scratch);
    vec_free(&pprof.sample_locations);
}
