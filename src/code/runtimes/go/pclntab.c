#include "code/runtimes/go/pclntab.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

enum { PCDATA_INL_TREE_INDEX = 2, FUNCDATA_INL_TREE = 3 };

static struct cursor from(struct cursor bytes, uint64_t offset)
{
    cursor_take(&bytes, offset);
    return bytes;
}

static uint32_t word_at(struct cursor words, uint64_t index, uint32_t absent)
{
    words = from(words, index * 4);
    uint32_t word = cursor_u32(&words);
    return words.failed ? absent : word;
}

bool pclntab_parse(struct pclntab *table, struct cursor bytes, uint64_t text)
{
    struct cursor header = bytes;
    uint32_t magic = cursor_u32(&header);
    uint16_t padding = cursor_u16(&header);
    *table = (struct pclntab){
        .is_before_1_20 = magic == MAGIC_1_18, .quantum = cursor_u8(&header), .text = text};
    uint8_t pointer_size = cursor_u8(&header);
    table->function_count = cursor_u64(&header);
    cursor_take(&header, 16); /* The number of files, and a copy of `text` that may be unset. */
    struct cursor *parts[] = {&table->names, &table->units, &table->files, &table->values,
                              &table->functions};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        *parts[i] = from(bytes, cursor_u64(&header));
        if (i && parts[i]->left <= parts[i - 1]->left) /* Each ends where the next begins. */
            parts[i - 1]->left -= parts[i]->left;
    }
    return (magic == MAGIC_1_18 || magic == MAGIC_1_20) && !padding && pointer_size == 8 &&
           table->quantum && !header.failed && table->function_count < table->functions.left / 8;
}

/* NULL unless a name begins just there. */
static const char *name_at(struct cursor names, uint32_t offset)
{
    struct cursor name = from(names, offset);
    const char *text = cursor_string(&name);
    return *text && (!offset || !names.at[offset - 1]) ? text : NULL;
}

bool pclntab_function(const struct pclntab *table, uint64_t index, struct go_function *function)
{
    if (index >= table->function_count)
        return false;
    struct cursor in = from(table->functions, word_at(table->functions, 2 * index + 1, 0));
    function->start = table->text + cursor_u32(&in);
    function->end = table->text + word_at(table->functions, 2 * index + 2, 0);
    function->name = name_at(table->names, cursor_u32(&in));
    cursor_take(&in, 8); /* The size of its arguments, and where it defers. */
    function->frame_sizes = cursor_u32(&in);
    function->files = cursor_u32(&in);
    function->lines = cursor_u32(&in);
    uint64_t pcdata_count = cursor_u32(&in);
    function->unit = cursor_u32(&in);
    cursor_take(&in, table->is_before_1_20 ? 1 : 5); /* Its first line, and its kind. */
    function->flags = cursor_u8(&in);
    cursor_u8(&in);
    uint64_t funcdata_count = cursor_u8(&in);
    function->inline_indexes =
        word_at(cursor_take(&in, pcdata_count * 4), PCDATA_INL_TREE_INDEX, 0);
    function->inline_tree =
        word_at(cursor_take(&in, funcdata_count * 4), FUNCDATA_INL_TREE, UINT32_MAX);
    return !in.failed && function->name && function->start < function->end;
}

bool pclntab_find(const struct pclntab *table, uint64_t pc, struct go_function *function)
{
    uint64_t low = 0, high = table->function_count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (word_at(table->functions, 2 * middle, 0) <= pc - table->text)
            low = middle + 1;
        else
            high = middle;
    }
    return pclntab_function(table, low - 1, function) && pc >= function->start &&
           pc < function->end;
}

struct go_runs pclntab_runs(const struct pclntab *table, const struct go_function *function,
                            uint32_t place)
{
    return (struct go_runs){.code = place ? from(table->values, place) : cursor_over(NULL, 0),
                            .quantum = table->quantum,
                            .end = function->start,
                            .value = -1};
}

bool go_runs_next(struct go_runs *runs)
{
    uint32_t change = (uint32_t)cursor_varint(&runs->code);
    if (!change && runs->has_begun)
        return false;
    runs->has_begun = true;
    runs->value = (int32_t)((uint32_t)runs->value + (change >> 1 ^ -(change & 1)));
    runs->start = runs->end;
    runs->end += (uint64_t)(uint32_t)cursor_varint(&runs->code) * runs->quantum;
    return !runs->code.failed && runs->end > runs->start;
}

int32_t pclntab_value(const struct pclntab *table, const struct go_function *function,
                      uint32_t place, uint64_t pc)
{
    for (struct go_runs runs = pclntab_runs(table, function, place); go_runs_next(&runs);)
        if (pc < runs.end)
            return runs.value;
    return -1;
}

bool pclntab_inlined_call(const struct pclntab *table, const struct go_function *function,
                          int32_t index, struct go_inlined_call *call)
{
    if (index < 0 || function->inline_tree == UINT32_MAX)
        return false;
    uint64_t size = table->is_before_1_20 ? 20 : 16, name_offset = table->is_before_1_20 ? 12 : 4;
    struct cursor entry =
        from(table->funcdata, function->inline_tree + (uint64_t)index * size + name_offset);
    call->name = name_at(table->names, cursor_u32(&entry));
    call->caller_pc = function->start + cursor_u32(&entry);
    return !entry.failed && call->name && call->caller_pc < function->end;
}

const char *pclntab_file(const struct pclntab *table, const struct go_function *function,
                         uint64_t pc)
{
    int32_t number = pclntab_value(table, function, function->files, pc);
    if (number < 0)
        return NULL;
    return name_at(table->files,
                   word_at(table->units, (uint64_t)function->unit + (uint64_t)number, UINT32_MAX));
}
