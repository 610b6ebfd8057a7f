#include "store/chunk.h"

#include <zstd.h>

#include "code/runtimes/runtime.h"
#include "code/symbols/demangle.h"
#include "code/symbols/kernel_symbols.h"
#include "store/record.h"

#define COMPRESSION_LEVEL 6

/* A large chunk is of a target that switches often, and the higher level would be a fifth of the
 * recorder's work. */
#define LARGE_CHUNK_SIZE (512 * KIB)
#define LARGE_CHUNK_LEVEL 1

struct sorted_frame {
    struct chunk_frame frame;
    uint32_t index; /* In the builder. */
};

static int by_module_then_address(const void *left, const void *right)
{
    const struct chunk_frame *a = left, *b = right;
    return a->module != b->module ? ORDER(a->module, b->module) : ORDER(a->address, b->address);
}

static void put_place(struct buffer *out, const struct chunk_place *place)
{
    buffer_varint(out, place->kind * 2u + place->is_inlined);
    buffer_varint(out, place->file);
    buffer_varint(out, place->line);
}

static unsigned flags_of(const struct chunk_module *held)
{
    const struct runtime_type *type = held->module->recognised_by;
    return (held->module->is_kernel ? RV_MODULE_KERNEL : 0) |
           (held->has_places ? RV_MODULE_PLACES : 0) |
           (type && type->files_are_plumbing ? RV_MODULE_PLUMBING : 0);
}

/* Writes one module's frames, grouped by function, so that each is a small step from the last. */
static void put_module_functions(const struct chunk_builder *builder, struct buffer *sections,
                                 const struct symbols *symbols, const struct sorted_frame *frames,
                                 size_t count)
{
    struct buffer *out = &sections[RV_FUNCTIONS];
    const struct chunk_module *held = &builder->modules.items[frames->frame.module];
    uint64_t previous = 0;
    for (size_t first = 0, end; first < count; first = end) {
        struct found_function function = symbols_find(symbols, frames[first].frame.address);
        for (end = first + 1; end < count; end++)
            if (symbols_find(symbols, frames[end].frame.address).start != function.start)
                break;

        char *name = shown_name(function.name, !held->module->is_generated);
        buffer_string(&sections[RV_FUNCTION_NAMES], name);
        free(name);
        if (held->has_places)
            put_place(&sections[RV_PLACES], &builder->places.items[function.start]);
        buffer_varint(out, frames->frame.module);
        buffer_varint(out, function.start - previous);
        buffer_varint(out, end - first);
        previous = function.start;
        for (size_t i = first; i < end; i++) {
            buffer_varint(out, frames[i].frame.address - previous);
            previous = frames[i].frame.address;
        }
    }
}

static void name_frames(const struct chunk_builder *builder, struct buffer *sections,
                        const struct sorted_frame *frames, size_t count)
{
    struct module *module = builder->modules.items[frames->frame.module].module;
    if (module->namer_fd < 0) {
        put_module_functions(builder, sections, module_borrow_symbols(module), frames, count);
        module_return_symbols(module);
        return;
    }
    struct symbols *asked = must_calloc(1, sizeof *asked);
    for (size_t i = 0; i < count; i++)
        kernel_symbols_ask(asked, module->namer_fd, frames[i].frame.address);
    symbols_finish(asked);
    put_module_functions(builder, sections, asked, frames, count);
    symbols_free(asked);
}

/* Writes the frames by module and address. Returns the place that each of the builder's took. */
static uint32_t *put_functions(const struct chunk_builder *builder, struct buffer *sections)
{
    VEC(struct sorted_frame) sorted = {0};
    vec_each (frame, &builder->frames)
        vec_push(&sorted, (struct sorted_frame){*frame, (uint32_t)sorted.count});
    vec_sort(&sorted, by_module_then_address);

    uint32_t *places = must_calloc(sorted.count, sizeof *places);
    for (size_t first = 0, end = 0; first < sorted.count; first = end) {
        for (uint32_t module = sorted.items[first].frame.module;
             end < sorted.count && sorted.items[end].frame.module == module; end++)
            places[sorted.items[end].index] = (uint32_t)end;
        name_frames(builder, sections, sorted.items + first, end - first);
    }
    vec_free(&sorted);
    return places;
}

static void put_tables(struct chunk_builder *builder)
{
    struct buffer *sections = builder->sections;
    vec_each (string, &builder->strings.entries)
        buffer_string(&sections[RV_STRINGS], string->bytes);
    vec_each (held, &builder->modules) {
        buffer_string(&sections[RV_MODULES], held->module->path);
        buffer_string(&sections[RV_MODULES], held->module->build_id);
        buffer_varint(&sections[RV_MODULES], flags_of(held));
    }
    uint32_t *places = put_functions(builder, sections);
    uint32_t id = RV_FIRST_NODE;
    vec_each (node, &builder->nodes) {
        buffer_varint(&sections[RV_NODE_PARENTS], node->parent == id - 1 ? 0 : node->parent);
        buffer_varint(&sections[RV_NODE_FRAMES], places[node->frame]);
        id++;
    }
    vec_each (jump, &builder->jumps) {
        buffer_varint(&sections[RV_JUMPS], jump->from ? places[jump->from - 1] + 1 : 0);
        buffer_varint(&sections[RV_JUMPS], jump->to ? places[jump->to - 1] + 1 : 0);
    }
    free(places);
    vec_each (text, &builder->arg_texts.entries)
        buffer_string(&sections[RV_ARG_TEXTS], text->bytes);
}

/* One zstd frame, flushed after each section so that each gets entropy tables of its own. */
static void put_packed(struct buffer *payload, const struct buffer *sections)
{
    struct buffer plain = {0};
    size_t ends[RV_SECTION_END];
    for (unsigned tag = RV_STRINGS; tag < RV_SECTION_END; tag++) {
        if (tag <= RV_ARGS || sections[tag].count) {
            buffer_varint(&plain, tag);
            buffer_sized(&plain, sections[tag].items, sections[tag].count);
        }
        ends[tag] = plain.count;
    }
    buffer_varint(payload, plain.count);

    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel,
                           plain.count < LARGE_CHUNK_SIZE ? COMPRESSION_LEVEL : LARGE_CHUNK_LEVEL);
    ZSTD_CCtx_setPledgedSrcSize(zstd, plain.count);
    ZSTD_inBuffer in = {plain.items, 0, 0};
    for (unsigned tag = RV_STRINGS; tag < RV_SECTION_END && in.size < plain.count; tag++) {
        in.size = ends[tag];
        size_t pending;
        do {
            vec_reserve(payload, payload->count + ZSTD_CStreamOutSize());
            ZSTD_outBuffer out = {payload->items, payload->capacity, payload->count};
            pending = ZSTD_compressStream2(zstd, &out, &in,
                                           in.size == plain.count ? ZSTD_e_end : ZSTD_e_flush);
            payload->count = out.pos;
        } while (pending && !ZSTD_isError(pending));
    }
    ZSTD_freeCCtx(zstd);
    vec_free(&plain);
}

struct chunk *chunk_from_payload(enum rv_record type, const struct buffer *payload)
{
    size_t size = RV_RECORD_HEADER_SIZE + payload->count;
    struct chunk *chunk = must_realloc(NULL, sizeof *chunk + size, 1);
    *chunk = (struct chunk){.references = 1, .size = size};
    record_put(&(struct buffer){chunk->record, 0, size}, type, payload->items, payload->count);
    return chunk;
}

struct chunk *chunk_seal(struct chunk_builder *builder)
{
    put_tables(builder);
    struct buffer payload = {0};
    buffer_varint(&payload, builder->stream);
    buffer_varint(&payload, builder->span.start_ns);
    buffer_varint(&payload, builder->span.end_ns - builder->span.start_ns);
    put_packed(&payload, builder->sections);
    struct chunk *chunk = chunk_from_payload(RV_CHUNK, &payload);
    chunk->span = builder->span;
    vec_free(&payload);
    return chunk;
}

struct chunk *chunk_retain(struct chunk *chunk)
{
    chunk->references++;
    return chunk;
}

void chunk_release(struct chunk *chunk)
{
    if (--chunk->references == 0)
        free(chunk);
}
