#include "source/intel_pt/encode.h"

#include "source/intel_pt/packets.h"
#include "source/intel_pt/stored.h"

#define PART_SIZE (4 * MIB)

struct kept_binary {
    struct module *module; /* Retained. */
    uint64_t first_key, key_count;
};

struct keeping {
    struct pt_encoder_state *encoder;
    const struct source_host *host;
    struct range span;
    struct buffer part;
    struct map
        earlier; /* The binaries of the capture before, less those that this one has taken. */
};

static void put_numbers(struct buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_varint(out, numbers[i]);
}

#define PUT(out, ...)                                   \
    do {                                                \
        const uint64_t numbers_[] = {__VA_ARGS__};      \
        put_numbers(out, numbers_, COUNT_OF(numbers_)); \
    } while (0)

static void define_part(struct keeping *keeping)
{
    struct buffer *part = &keeping->part;
    if (part->count)
        keeping->host->define(keeping->host->context,
                              &(struct raw_definition){PT_FORMAT, keeping->encoder->next_key++,
                                                       part->items, part->count});
    part->count = 0;
}

static void make_room(struct keeping *keeping, enum pt_part kind)
{
    if (keeping->part.count >= PART_SIZE)
        define_part(keeping);
    if (!keeping->part.count)
        PUT(&keeping->part, kind);
}

static void define_binary(struct keeping *keeping, struct pt_binary *binary)
{
    struct buffer *part = &keeping->part;
    pt_binary_load(binary);
    vec_each (code, &binary->code) {
        for (size_t at = 0; at < code->size; at += PART_SIZE) {
            make_room(keeping, PT_PART_CODE);
            PUT(part, code->address + at);
            buffer_sized(part, code->bytes + at, MIN(PART_SIZE, code->size - at));
        }
    }
    define_part(keeping);

    const struct symbols *symbols = module_symbols(binary->module);
    vec_each (symbol, &symbols->named) {
        make_room(keeping, PT_PART_SYMBOLS);
        PUT(part, symbol->start, symbol->size);
        buffer_string(part, symbol_name(symbols, symbol));
    }
    define_part(keeping);

    vec_each (range, &symbols->bounds) {
        make_room(keeping, PT_PART_BOUNDS);
        PUT(part, range->start, range->size);
    }
    define_part(keeping);
}

/* Code that is in no file may have changed since. */
static const struct kept_binary *keep_binary(struct keeping *keeping, struct pt_binary *binary)
{
    uintptr_t key = (uintptr_t)binary->module;
    struct kept_binary *kept = binary->is_loaded ? NULL : map_pointer(&keeping->earlier, key);
    if (kept) {
        map_remove(&keeping->earlier, key);
    } else {
        kept = must_calloc(1, sizeof *kept);
        *kept = (struct kept_binary){module_retain(binary->module), keeping->encoder->next_key, 0};
        define_binary(keeping, binary);
        kept->key_count = keeping->encoder->next_key - kept->first_key;
    }
    map_set_pointer(&keeping->encoder->binaries, key, kept);
    return kept;
}

static void free_binaries(struct map *binaries)
{
    map_each (entry, binaries) {
        module_release(((struct kept_binary *)entry->pointer)->module);
        free(entry->pointer);
    }
    map_free(binaries);
}

static void drop_earlier(struct keeping *keeping)
{
    map_each (entry, &keeping->earlier) {
        const struct kept_binary *kept = entry->pointer;
        for (uint64_t i = 0; i < kept->key_count; i++)
            keeping->host->define(
                keeping->host->context,
                &(struct raw_definition){.format = PT_FORMAT, .key = kept->first_key + i});
    }
    free_binaries(&keeping->earlier);
}

void pt_encoder_state_free(struct pt_encoder_state *encoder)
{
    free_binaries(&encoder->binaries);
}

static bool keep_block(struct keeping *keeping, const struct buffer *bytes, bool is_last)
{
    struct raw_block block = {PT_FORMAT, 0, keeping->span, is_last, bytes->items, bytes->count, 0};
    return block.size <= RAW_MAX_SIZE && keeping->host->keep_block(keeping->host->context, &block);
}

static bool keep_trace(struct keeping *keeping, const struct pt_trace *trace, size_t index)
{
    bool is_whole = true;
    size_t start = packets_find_sync(trace->bytes, trace->size, 0);
    for (size_t at = start; at < trace->size; at += PART_SIZE) {
        PUT(&keeping->part, PT_PART_TRACE, index, at - start, (uint32_t)trace->pid,
            (uint32_t)trace->tid, trace->cpu, trace->follows_loss ? PT_TRACE_FOLLOWS_LOSS : 0,
            trace->end_ns);
        buffer_sized(&keeping->part, trace->bytes + at, MIN(PART_SIZE, trace->size - at));
        is_whole &= keep_block(keeping, &keeping->part, false);
        keeping->part.count = 0;
    }
    return is_whole;
}

static void describe_clocks(struct buffer *out, const struct pt_capture *capture)
{
    const struct pt_hardware *cpu = &capture->hardware;
    PUT(out, PT_PART_CAPTURE, capture->is_per_core ? PT_CAPTURE_PER_CORE : 0, cpu->family,
        cpu->model, cpu->stepping, cpu->config, cpu->tsc_ratio_numerator,
        cpu->tsc_ratio_denominator, cpu->max_nonturbo_ratio, capture->conversion.mult,
        capture->conversion.shift, capture->conversion.zero, capture->clock.ticks_per_second);
    PUT(out, capture->clock.pairs.count);
    vec_each (pair, &capture->clock.pairs)
        PUT(out, pair->ticks, pair->time_ns);
    PUT(out, capture->switches.count);
    vec_each (change, &capture->switches)
        PUT(out, change->perf_ns, change->cpu, (uint32_t)change->pid, (uint32_t)change->tid);
}

static void describe_code(struct keeping *keeping, struct buffer *out, struct pt_capture *capture)
{
    bool *is_used = must_calloc(capture->binaries.count + 1, sizeof *is_used);
    packets_find_binaries(capture, is_used);
    PUT(out, capture->binaries.count);
    vec_each (binary, &capture->binaries) {
        const struct module *module = binary->module;
        struct kept_binary kept = {0};
        if (is_used[binary - capture->binaries.items])
            kept = *keep_binary(keeping, binary);
        PUT(out,
            (module->is_kernel ? PT_BINARY_KERNEL : 0) |
                (module->is_generated ? PT_BINARY_GENERATED : 0),
            kept.first_key, kept.key_count);
        buffer_string(out, module->path);
        buffer_string(out, module->build_id);
    }
    free(is_used);
    PUT(out, capture->mappings.count);
    vec_each (mapping, &capture->mappings)
        PUT(out, (uint32_t)mapping->pid, mapping->time_ns, mapping->start, mapping->end,
            mapping->bias, mapping->binary);
}

bool pt_encode_capture(struct pt_encoder_state *encoder, struct pt_capture *capture,
                       const struct source_host *host)
{
    host->drop_blocks(host->context, PT_FORMAT);
    struct keeping keeping = {encoder, host, capture->span, .earlier = encoder->binaries};
    encoder->binaries = (struct map){0};
    struct buffer description = {0};
    describe_clocks(&description, capture);
    describe_code(&keeping, &description, capture);
    drop_earlier(&keeping);
    bool is_whole = true;
    for (size_t i = 0; i < capture->traces.count; i++)
        is_whole &= keep_trace(&keeping, &capture->traces.items[i], i);
    /* Last, since the oldest blocks are the first to be dropped. */
    is_whole &= keep_block(&keeping, &description, true);
    vec_free(&description);
    vec_free(&keeping.part);
    return is_whole;
}
