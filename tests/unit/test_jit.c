#include "unit.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "code/runtimes/jit/jitdump.h"
#include "code/runtimes/jit/perf_map.h"

static void add(struct jit_table *table, uint64_t start, uint64_t size, const char *name,
                uint64_t after_ns, uint64_t by_ns)
{
    jit_table_add(table, start, size, name, strlen(name), (struct jit_moment){after_ns, by_ns});
}

static const char *name_at(struct jit_table *table, uint64_t address, uint64_t time_ns)
{
    struct jit_answer answer = jit_table_find(table, address, time_ns);
    return answer.function && !answer.is_unsure ? answer.function->name : "";
}

TEST(no_name_while_it_is_unknown_which_function_was_there)
{
    struct jit_table table = {0};
    add(&table, 0x100, 0x40, "old", 0, 10);
    add(&table, 0x120, 0x40, "new", 50, 60);
    assert_string_equal(name_at(&table, 0x130, 49), "old");
    assert_string_equal(name_at(&table, 0x130, 55), "");
    assert_string_equal(name_at(&table, 0x150, 55), "new");
    assert_string_equal(name_at(&table, 0x130, 60), "new");
    assert_string_equal(name_at(&table, 0x160, 60), "");
    jit_table_move(&table, 0x120, 0x200, (struct jit_moment){70, 70});
    assert_string_equal(name_at(&table, 0x130, 70), "");
    assert_string_equal(name_at(&table, 0x23f, 70), "new");
    jit_table_free(&table);
}

TEST(reuse_for_hours_takes_little_memory_and_gives_no_wrong_name)
{
    enum { PLACES = 100, LOADS = 200000 };
    struct jit_table table = {0};
    add(&table, 0x10, 8, "lasting", 0, 0);
    char name[20];
    for (uint64_t i = 0; i < LOADS; i++) {
        snprintf(name, sizeof name, "%u", (unsigned)i);
        add(&table, 0x1000 + i % PLACES * 16, 16, name, i * SECOND / 10, i * SECOND / 10);
    }
    assert_in_range(table.size_bytes, 0, 2 * MIB);
    assert_string_equal(name_at(&table, 0x10, LOADS * SECOND), "lasting");
    for (uint64_t i = 0; i < LOADS; i += i < LOADS - 300 ? 97 : 1) {
        const char *found = name_at(&table, 0x1000 + i % PLACES * 16, i * SECOND / 10);
        snprintf(name, sizeof name, "%u", (unsigned)i);
        if (*found || i >= LOADS - 300)
            assert_string_equal(found, name);
    }
    jit_table_free(&table);
}

TEST(endless_new_functions_push_out_the_oldest)
{
    enum { LOADS = 40000 };
    struct jit_table table = {0};
    char name[4000] = {0};
    memset(name, 'x', sizeof name - 1);
    for (uint64_t i = 1; i <= LOADS; i++) {
        add(&table, i * 16, 16, name, i, i);
        assert_in_range(table.size_bytes, 0, 65 * MIB);
    }
    assert_string_equal(name_at(&table, 16, LOADS), "");
    assert_string_equal(name_at(&table, (uint64_t)LOADS * 16, LOADS), name);
    jit_table_free(&table);
}

TEST(a_finished_map_keeps_the_last_of_lines_that_overlap)
{
    char path[] = "/tmp/rearview-map-XXXXXX";
    int fd = mkstemp(path);
    file_write_all(fd, BYTES("110 10 old\n0x100 0x40 new one\r\n-1 5 bad\n200 8 x\n300 8 unfini"));
    struct module *module = perf_map_module(path);
    unlink(path);
    close(fd);
    const struct symbols *symbols = module_symbols(module);
    assert_string_equal(symbols_find(symbols, 0x118).name, "new one");
    assert_string_equal(symbols_find(symbols, 0x207).name, "x");
    assert_int_equal(symbols->named.count, 2);
    module_release(module);
}

static struct buffer dump_of_three_functions(void)
{
    struct buffer dump = {0};
    buffer_bytes(&dump, (uint32_t[10]){0x4A695444, 1, 40}, 40);
    for (uint32_t i = 1; i <= 3; i++) {
        buffer_bytes(&dump, (uint32_t[14]){0, 56 + 3 + 16, i, [8] = i * 16, [10] = 16}, 56);
        buffer_bytes(&dump, (char[3 + 16]){'f', (char)('0' + i)}, 3 + 16);
    }
    return dump;
}

static const struct jitdump_times times = {.monotonic = {100, 100}, .unknown = {0, 100}};

TEST(a_jitdump_file_may_be_read_at_any_stage_of_writing)
{
    struct buffer dump = dump_of_three_functions();
    struct jit_table table = {0};
    struct jitdump_position position = {0};
    int fd = memfd_create("dump", 0);
    for (size_t size = 1; size <= dump.count; size++) {
        file_write_all(fd, dump.items + size - 1, 1);
        jitdump_read(fd, size, &position, &table, &times);
    }
    assert_int_equal(table.slots.count, 3);
    assert_string_equal(name_at(&table, 0x1f, 1), "f1");
    assert_string_equal(name_at(&table, 0x30, 3), "f3");
    close(fd);
    jit_table_free(&table);
    vec_free(&dump);
}

TEST(a_jitdump_file_that_is_begun_again_is_read_from_its_start)
{
    struct buffer dump = dump_of_three_functions();
    struct jit_table table = {0};
    struct jitdump_position position = {0};
    int fd = memfd_create("dump", 0);
    file_write_all(fd, dump.items, dump.count);
    jitdump_read(fd, dump.count, &position, &table, &times);
    /* As long as before, but each function is later and has another name. */
    for (uint8_t *record = dump.items + 40; record < dump.items + dump.count; record += record[4]) {
        record[8] += 10;
        record[56] = 'g';
    }
    assert_int_equal(pwrite(fd, dump.items, dump.count, 0), dump.count);
    jitdump_read(fd, dump.count, &position, &table, &times);
    assert_string_equal(name_at(&table, 0x10, 5), "f1");
    assert_string_equal(name_at(&table, 0x10, 20), "g1");
    close(fd);
    jit_table_free(&table);
    vec_free(&dump);
}

/* The sanitizers and the time limit judge this one. The hole stands for a file with no end. */
TEST(damaged_files_are_read_as_far_as_they_go)
{
    uint64_t seed = 1;
    for (unsigned round = 0; round < 2000; round++) {
        struct buffer dump = dump_of_three_functions();
        for (unsigned i = 0; i < 4; i++)
            dump.items[random_below(&seed, dump.count)] = (uint8_t)random_next(&seed);
        int fd = memfd_create("dump", 0);
        file_write_all(fd, dump.items, dump.count);
        uint64_t size = UINT64_C(1) << 40;
        assert_int_equal(ftruncate(fd, (off_t)size), 0);
        struct jit_table table = {0};
        jitdump_read(fd, size, &(struct jitdump_position){0}, &table, &times);
        perf_map_read(fd, size, &(struct perf_map_position){0}, &table, times.unknown);
        assert_in_range(strlen(name_at(&table, 0x20, 100)), 0, MAX_NAME_SIZE);
        close(fd);
        jit_table_free(&table);
        vec_free(&dump);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_name_while_it_is_unknown_which_function_was_there),
        cmocka_unit_test(reuse_for_hours_takes_little_memory_and_gives_no_wrong_name),
        cmocka_unit_test(endless_new_functions_push_out_the_oldest),
        cmocka_unit_test(a_finished_map_keeps_the_last_of_lines_that_overlap),
        cmocka_unit_test(a_jitdump_file_may_be_read_at_any_stage_of_writing),
        cmocka_unit_test(a_jitdump_file_that_is_begun_again_is_read_from_its_start),
        cmocka_unit_test(damaged_files_are_read_as_far_as_they_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
