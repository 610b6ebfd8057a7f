#include "code/symbols/symbols.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "code/module.h"
#include "unit.h"

static void add(struct symbols *symbols, const char *name, uint64_t start, uint64_t size,
                unsigned flags)
{
    symbols_add(symbols, name, strlen(name), start, size, flags);
}

static void add_fde(struct symbols *symbols, uint64_t start, uint64_t size)
{
    vec_push(&symbols->bounds, (struct code_range){.start = start, .size = size});
}

#define assert_found(symbols, address, expected_name, expected_start)  \
    do {                                                               \
        struct found_function found_ = symbols_find(symbols, address); \
        assert_string_equal(found_.name, expected_name);               \
        assert_int_equal(found_.start, expected_start);                \
    } while (0)

TEST(the_alias_a_programmer_types_wins_in_any_order)
{
    static const struct {
        const char *name;
        unsigned flags;
    } aliases[] = {{"__GI___write", SYMBOL_LOCAL},
                   {"__write", 0},
                   {"write", 0},
                   {"write64", 0},
                   {"w", SYMBOL_LOCAL}};
    for (size_t first = 0; first < COUNT_OF(aliases); first++) {
        struct symbols *symbols = must_calloc(1, sizeof *symbols);
        for (size_t i = 0; i < COUNT_OF(aliases); i++) {
            size_t next = (first + i) % COUNT_OF(aliases);
            add(symbols, aliases[next].name, 0x100, 0x40, aliases[next].flags);
        }
        symbols_finish(symbols);
        assert_found(symbols, 0x120, "write", 0x100);
        symbols_free(symbols);
    }
}

TEST(a_stripped_function_never_takes_its_neighbours_name)
{
    struct symbols *symbols = must_calloc(1, sizeof *symbols);
    add(symbols, "exported", 0x100, 0x40, 0);
    add_fde(symbols, 0x100, 0x40);
    add_fde(symbols, 0x140, 0x20);
    symbols_finish(symbols);
    assert_found(symbols, 0xff, "", 0xff);
    assert_found(symbols, 0x13f, "exported", 0x100);
    assert_found(symbols, 0x140, "", 0x140);
    assert_found(symbols, 0x15f, "", 0x140);
    assert_found(symbols, 0x160, "", 0x160);
    symbols_free(symbols);
}

TEST(an_unsized_symbol_ends_with_its_fde_or_at_the_next_function)
{
    struct symbols *symbols = must_calloc(1, sizeof *symbols);
    add(symbols, "with_fde", 0x100, 0x1000, SYMBOL_UNSIZED);
    add(symbols, "before_fde", 0x200, 0x1000, SYMBOL_UNSIZED);
    add(symbols, "before_symbol", 0x300, 0x1000, SYMBOL_UNSIZED);
    add(symbols, "sized", 0x340, 0x10, 0);
    add_fde(symbols, 0x100, 0x20);
    add_fde(symbols, 0x240, 0x20);
    symbols_finish(symbols);
    assert_found(symbols, 0x11f, "with_fde", 0x100);
    assert_found(symbols, 0x120, "", 0x120);
    assert_found(symbols, 0x23f, "before_fde", 0x200);
    assert_found(symbols, 0x241, "", 0x240);
    assert_found(symbols, 0x33f, "before_symbol", 0x300);
    assert_found(symbols, 0x350, "", 0x350);
    symbols_free(symbols);
}

TEST(a_function_goes_on_after_one_nested_in_it)
{
    struct symbols *symbols = must_calloc(1, sizeof *symbols);
    add(symbols, "inner", 0x120, 0x10, 0);
    add(symbols, "outer", 0x100, 0x100, 0);
    symbols_finish(symbols);
    assert_found(symbols, 0x11f, "outer", 0x100);
    assert_found(symbols, 0x120, "inner", 0x120);
    assert_found(symbols, 0x130, "outer", 0x100);
    symbols_free(symbols);
}

static size_t names_after_copying_over(const char *path)
{
    int fd = memfd_create("program", 0), own = file_open_regular("/proc/self/exe");
    int other = file_open_regular(path);
    assert_int_equal(file_copy(own, fd), 0);
    assert_int_equal(futimens(fd, (struct timespec[]){{1, 0}, {1, 0}}), 0);
    struct module *module = module_new("program", fd);
    assert_int_equal(ftruncate(fd, 0), 0);
    lseek(fd, 0, SEEK_SET);
    assert_int_equal(file_copy(other, fd), 0);
    size_t count = module_symbols(module)->named.count;
    module_release(module);
    close(own);
    close(other);
    return count;
}

TEST(a_file_overwritten_by_another_build_lends_no_names)
{
    assert_int_not_equal(names_after_copying_over("/proc/self/exe"), 0);
    assert_int_equal(names_after_copying_over("/bin/sh"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_overwritten_by_another_build_lends_no_names),
        cmocka_unit_test(the_alias_a_programmer_types_wins_in_any_order),
        cmocka_unit_test(a_stripped_function_never_takes_its_neighbours_name),
        cmocka_unit_test(an_unsized_symbol_ends_with_its_fde_or_at_the_next_function),
        cmocka_unit_test(a_function_goes_on_after_one_nested_in_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
