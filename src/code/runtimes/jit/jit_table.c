#include "code/runtimes/jit/jit_table.h"

#include "base/units.h"
#include "code/symbols/symbols.h"

#define LARGEST_TABLE (64 * MIB)
#define SMALLEST_PRUNED MIB
#define LARGEST_FUNCTION (256 * MIB)

/* Samples are named within seconds, so nobody asks about code that was overwritten this long ago.
 */
#define REMEMBERED_NS (30 * SECOND)

/* Bounds a search among functions that a hostile file has piled on one address. */
#define MOST_CANDIDATES 65536

static size_t cost_of(const struct jit_function *function)
{
    return sizeof *function + strlen(function->name) + 2 * sizeof(struct jit_slot) +
           3 * sizeof(struct map_entry);
}

static int by_start(const void *left, const void *right)
{
    const struct jit_slot *a = left, *b = right;
    return a->start != b->start ? ORDER(a->start, b->start)
                                : ORDER(a->function->serial, b->function->serial);
}

static void sort(struct jit_table *table)
{
    if (table->is_sorted)
        return;
    vec_sort(&table->slots, by_start);
    uint64_t reach = 0;
    vec_each (slot, &table->slots)
        slot->reach = reach = MAX(reach, slot->start + slot->function->size);
    table->is_sorted = true;
}

static void sweep(struct jit_table *table)
{
    size_t kept = 0;
    vec_each (slot, &table->slots) {
        if (!slot->function->is_forgotten) {
            table->slots.items[kept++] = *slot;
            continue;
        }
        if (map_pointer(&table->newest, slot->start) == slot->function)
            map_remove(&table->newest, slot->start);
        table->size_bytes -= cost_of(slot->function);
        free(slot->function);
    }
    table->slots.count = kept;
    table->is_sorted = false;
}

static void forget_overwritten(struct jit_table *table, uint64_t by_ns)
{
    sort(table);
    struct jit_function *holder = NULL;
    vec_each (slot, &table->slots) {
        struct jit_function *next = slot->function;
        if (next->loaded.by_ns > by_ns)
            continue;
        if (holder && next->start - holder->start < holder->size) {
            struct jit_function *older = holder->serial < next->serial ? holder : next;
            older->is_forgotten = true;
            holder = older == holder ? next : holder;
            table->forgot_ns = MAX(table->forgot_ns, holder->loaded.by_ns);
        } else {
            holder = next;
        }
    }
    sweep(table);
}

static void forget_oldest(struct jit_table *table, uint64_t now_ns)
{
    uint64_t kept_from = table->serial - table->slots.count / 2;
    vec_each (slot, &table->slots)
        slot->function->is_forgotten = slot->function->serial < kept_from;
    table->forgot_ns = MAX(table->forgot_ns, now_ns);
    sweep(table);
}

static void make_room(struct jit_table *table, uint64_t now_ns)
{
    if (table->size_bytes < MIN(MAX(2 * table->pruned_bytes, SMALLEST_PRUNED), LARGEST_TABLE))
        return;
    size_t comfortable = LARGEST_TABLE / 4 * 3;
    forget_overwritten(table, minus(now_ns, REMEMBERED_NS));
    if (table->size_bytes > comfortable)
        forget_overwritten(table, now_ns);
    while (table->size_bytes > comfortable)
        forget_oldest(table, now_ns);
    table->pruned_bytes = table->size_bytes;
}

void jit_table_add(struct jit_table *table, uint64_t start, uint64_t size, const char *name,
                   size_t name_size, struct jit_moment moment)
{
    if (!size || size > LARGEST_FUNCTION || start + size < start)
        return;
    make_room(table, moment.by_ns);
    name_size = MIN(name_size, MAX_NAME_SIZE);
    struct jit_function *function = must_calloc(1, sizeof *function + name_size + 1);
    function->start = start;
    function->size = size;
    function->loaded = moment;
    function->serial = table->serial++;
    memcpy(function->name, name, name_size);
    vec_push(&table->slots, (struct jit_slot){start, 0, function});
    map_set_pointer(&table->newest, start, function);
    table->size_bytes += cost_of(function);
    table->is_sorted = false;
}

void jit_table_move(struct jit_table *table, uint64_t from, uint64_t to, struct jit_moment moment)
{
    const struct jit_function *function = map_pointer(&table->newest, from);
    if (!function)
        return;
    /* Adding may forget the original. */
    char *name = must_strdup(function->name);
    uint64_t size = function->size;
    jit_table_add(table, from, size, "", 0, moment);
    jit_table_add(table, to, size, name, strlen(name), moment);
    free(name);
}

struct jit_answer jit_table_find(struct jit_table *table, uint64_t address, uint64_t time_ns)
{
    sort(table);
    const struct jit_function *sure = NULL, *possible = NULL, *later = NULL;
    bool possible_disagree = false;
    size_t rank = vec_rank(&table->slots, start, address);
    for (size_t i = rank; i-- && table->slots.items[i].reach > address;) {
        if (rank - i > MOST_CANDIDATES)
            return (struct jit_answer){0};
        const struct jit_function *function = table->slots.items[i].function;
        if (address - function->start >= function->size)
            continue;
        if (function->loaded.by_ns <= time_ns) {
            sure = sure && sure->serial > function->serial ? sure : function;
        } else if (function->loaded.after_ns <= time_ns) {
            possible_disagree |= possible && strcmp(possible->name, function->name) != 0;
            possible = function;
        } else {
            later = later && later->serial < function->serial ? later : function;
        }
    }
    bool may_have_forgotten = !sure && time_ns < table->forgot_ns;
    if (possible)
        return (struct jit_answer){.function = possible,
                                   .is_unsure = possible_disagree || may_have_forgotten ||
                                                (sure && strcmp(sure->name, possible->name) != 0)};
    if (sure || !later)
        return (struct jit_answer){.function = sure};
    return (struct jit_answer){later, .is_unsure = may_have_forgotten, .is_early = true};
}

void jit_table_flatten(struct jit_table *table)
{
    forget_overwritten(table, UINT64_MAX);
}

void jit_table_free(struct jit_table *table)
{
    vec_each (slot, &table->slots)
        free(slot->function);
    vec_free(&table->slots);
    map_free(&table->newest);
    *table = (struct jit_table){0};
}
