/* The files in which a JIT names its code. Each is read in two goes, as one that grows is. */
#include "targets.h"

#include "base/units.h"
#include "code/runtimes/jit/jitdump.h"
#include "code/runtimes/jit/perf_map.h"
#include "code/symbols/symbols.h"

static void look_up(struct jit_table *table)
{
    for (size_t i = 0; i < MIN(table->slots.count, 64); i++) {
        const struct jit_function *function = table->slots.items[i].function;
        uint64_t address = function->start + (i % 2 ? function->size - 1 : 0);
        function = jit_table_find(table, address, i % 3 * SECOND).function;
        require(!function || (address - function->start < function->size &&
                              strlen(function->name) <= MAX_NAME_SIZE));
    }
}

static void finish(struct jit_table *table)
{
    look_up(table);
    jit_table_flatten(table);
    for (size_t i = 1; i < table->slots.count; i++) {
        const struct jit_function *before = table->slots.items[i - 1].function;
        require(table->slots.items[i].function->start - before->start >= before->size);
    }
    jit_table_free(table);
}

/* A second part is the file after it has been written anew. */
void fuzz_perf_map(struct cursor input)
{
    struct jit_table table = {0};
    struct perf_map_position position = {0};
    for (uint64_t time_ns = 0; input.left; time_ns += SECOND) {
        struct cursor map = take_part(&input);
        struct jit_moment moment = {time_ns, time_ns + SECOND};
        int fd = memory_file(map);
        perf_map_read(fd, map.left / 2, &position, &table, moment);
        look_up(&table);
        perf_map_read(fd, map.left, &position, &table, moment);
    }
    finish(&table);
}

void fuzz_jitdump(struct cursor input)
{
    struct jit_table table = {0};
    struct jitdump_position position = {0};
    struct jitdump_times times = {{2 * SECOND, 2 * SECOND}, 1, {SECOND, 2 * SECOND}};
    int fd = memory_file(input);
    jitdump_read(fd, input.left / 2, &position, &table, &times);
    look_up(&table);
    jitdump_read(fd, input.left, &position, &table, &times);
    finish(&table);
}
