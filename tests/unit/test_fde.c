#include "code/elf/fde.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

#include "code/elf/elf_file.h"
#include "unit.h"

static void compare_with_readelf(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    Elf *elf = elf_open(fd);
    assert_non_null(elf);
    struct fde_table table = {0};
    fde_table_load(&table, elf);

    char *command = must_format("readelf --debug-dump=frames,no-follow-links '%s'", path);
    FILE *listing = popen(command, "r");
    size_t count = 0;
    for (char line[512]; fgets(line, sizeof line, listing);) {
        const char *bounds = strstr(line, " FDE ") ? strstr(line, "pc=") : NULL;
        if (!bounds)
            continue;
        char *dots;
        uint64_t start = strtoull(bounds + 3, &dots, 16), end = strtoull(dots + 2, NULL, 16);
        if (start == end)
            continue;
        const struct code_range *range = fde_table_find(&table, start);
        assert_non_null(range);
        assert_int_equal(range->start, start);
        assert_ptr_equal(fde_table_find(&table, end - 1), range);
        assert_ptr_not_equal(fde_table_find(&table, end), range);
        count++;
    }
    assert_int_equal(pclose(listing), 0);
    assert_true(count > 1000);
    assert_int_equal(table.count, count);
    free(command);
    vec_free(&table);
    elf_end(elf);
    close(fd);
}

/* It has signal frames, hand-written CFI and personality routines. */
TEST(the_c_library_agrees_with_readelf)
{
    struct link_map *libc;
    assert_int_equal(dlinfo(dlopen(LIBC_SO, RTLD_LAZY), RTLD_DI_LINKMAP, &libc), 0);
    compare_with_readelf(libc->l_name);
}

TEST(a_stripped_program_agrees_with_readelf)
{
    compare_with_readelf("/usr/bin/python3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_c_library_agrees_with_readelf),
        cmocka_unit_test(a_stripped_program_agrees_with_readelf),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
