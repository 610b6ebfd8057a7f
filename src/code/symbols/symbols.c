#include "code/symbols/symbols.h"

/* How many earlier symbols are tried for one that encloses later ones. */
#define NESTING_LOOK_BACK 16

void symbols_add(struct symbols *symbols, const char *name, size_t name_size, uint64_t start,
                 uint64_t size, unsigned flags)
{
    if (!name_size || symbols->names.count > UINT32_MAX)
        return;
    vec_push(&symbols->named, (struct symbol){start, (uint32_t)MIN(size, UINT32_MAX),
                                              (uint32_t)symbols->names.count, (uint8_t)flags});
    buffer_bytes(&symbols->names, name, MIN(name_size, MAX_NAME_SIZE));
    buffer_string(&symbols->names, "");
}

/* Among aliases, the name that a programmer would have typed: `write` rather than `__GI___write`.
 */
static int by_merit(const void *left, const void *right, void *table)
{
    const struct symbol *a = left, *b = right;
    const char *a_name = symbol_name(table, a), *b_name = symbol_name(table, b);
    int order = ORDER(b->flags & SYMBOL_LOCAL, a->flags & SYMBOL_LOCAL);
    if (!order)
        order = ORDER(strspn(b_name, "_"), strspn(a_name, "_"));
    if (!order)
        order = ORDER(strlen(b_name), strlen(a_name));
    return order ? order : strcmp(b_name, a_name);
}

/* A stable radix sort, since qsort() was most of the time that it takes to load a table. */
static void sort_by_start(struct symbol *named, size_t count)
{
    uint64_t differing_bits = 0;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        differing_bits |= named[i].start ^ named[0].start;
        is_sorted &= named[i].start >= named[i - 1].start;
    }
    if (is_sorted)
        return;
    struct symbol *spare = must_realloc(NULL, count, sizeof *spare);
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!(uint8_t)(differing_bits >> shift))
            continue;
        size_t places[256 + 1] = {0};
        for (size_t i = 0; i < count; i++)
            places[(uint8_t)(named[i].start >> shift) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[places[(uint8_t)(named[i].start >> shift)]++] = named[i];
        memcpy(named, spare, count * sizeof *named);
    }
    free(spare);
}

static void sort(struct symbols *symbols)
{
    struct symbol *named = symbols->named.items;
    sort_by_start(named, symbols->named.count);
    for (size_t first = 0, end; first < symbols->named.count; first = end) {
        for (end = first + 1; end < symbols->named.count && named[end].start == named[first].start;)
            end++;
        if (end - first > 1)
            qsort_r(named + first, end - first, sizeof *named, by_merit, symbols);
    }
}

static uint64_t unsized_limit(const struct symbols *symbols, const struct symbol *symbol,
                              uint64_t next_start)
{
    const struct code_range *own = fde_table_find(&symbols->bounds, symbol->start);
    size_t later = vec_rank(&symbols->bounds, start, symbol->start);
    if (own)
        return MIN(next_start, own->start + own->size);
    return later < symbols->bounds.count ? MIN(next_start, symbols->bounds.items[later].start)
                                         : next_start;
}

void symbols_finish(struct symbols *symbols)
{
    struct symbol *named = symbols->named.items;
    if (!named)
        return;
    sort(symbols);
    uint64_t next_start = UINT64_MAX;
    for (size_t i = symbols->named.count; i--;) {
        if (i + 1 < symbols->named.count && named[i + 1].start > named[i].start)
            next_start = named[i + 1].start;
        if (named[i].flags & SYMBOL_UNSIZED)
            named[i].size = (uint32_t)MIN(
                named[i].size, unsized_limit(symbols, &named[i], next_start) - named[i].start);
    }
}

void symbols_free(struct symbols *symbols)
{
    if (!symbols)
        return;
    vec_free(&symbols->named);
    vec_free(&symbols->bounds);
    vec_free(&symbols->names);
    free(symbols);
}

struct found_function symbols_find(const struct symbols *symbols, uint64_t address)
{
    size_t rank = vec_rank(&symbols->named, start, address);
    for (size_t back = 1; back <= MIN(rank, NESTING_LOOK_BACK); back++) {
        const struct symbol *symbol = &symbols->named.items[rank - back];
        if (address - symbol->start < symbol->size)
            return (struct found_function){symbol->start, symbol_name(symbols, symbol)};
    }
    const struct code_range *range = fde_table_find(&symbols->bounds, address);
    return (struct found_function){range ? range->start : address, ""};
}
