#include "unit.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "input/perf_data/kallsyms_copy.h"

#define THEN UINT64_C(0xffffffff81000000)
#define NOW UINT64_C(0xffffffff9a200000)
#define MODULES UINT64_C(0xffffffffc0000000)
#define FUNCTIONS 3000
#define SIZE 64
#define CROWDED 1500 /* This one has more aliases than are ever read at once. */

/* Each function has padding before it, and every seventh has aliases that must not win. */
static struct kallsyms_copy *open_copy(uint64_t text)
{
    int fd = memfd_create("kallsyms", MFD_CLOEXEC);
    dprintf(fd, "0000000000001000 A per_cpu\n%016" PRIx64 " T _text\n", text);
    for (unsigned i = 1; i <= FUNCTIONS; i++) {
        uint64_t start = text + (uint64_t)i * SIZE;
        dprintf(fd, "%016" PRIx64 " T __pfx_f%u\n%016" PRIx64 " T f%u\n", start - 16, i, start, i);
        for (unsigned alias = 0; alias < (i == CROWDED ? 500 : i % 7 ? 0 : 3); alias++)
            dprintf(fd, "%016" PRIx64 " t __alias%u_of_f%u\n", start, alias, i);
    }
    for (unsigned i = 0; i < 200; i++)
        dprintf(fd, "%016" PRIx64 " t stale%u\t[module]\n", MODULES + (uint64_t)i * SIZE, i);
    lseek(fd, 0, SEEK_SET);
    return kallsyms_copy_open(fd, "_text", NOW);
}

TEST(the_image_of_an_earlier_boot_is_named)
{
    struct kallsyms_copy *copy = open_copy(THEN);
    for (unsigned i = 1; i < FUNCTIONS; i++) {
        for (uint64_t offset = 0; offset < SIZE; offset += SIZE - 1) {
            uint64_t start = NOW + (uint64_t)i * SIZE;
            struct found_function found = kallsyms_copy_find(copy, start + offset);
            if (i == CROWDED && !found.name)
                continue;
            assert_non_null(found.name);
            assert_owned_equal(must_format("f%u", i), found.name);
            assert_int_equal(found.start, start);
        }
    }
    kallsyms_copy_free(copy);
}

TEST(nothing_outside_the_image_is_named)
{
    struct kallsyms_copy *copy = open_copy(NOW);
    for (uint64_t offset = 0; offset < UINT64_C(200) * SIZE; offset += SIZE / 2)
        assert_null(kallsyms_copy_find(copy, MODULES + offset).name);
    assert_null(kallsyms_copy_find(copy, NOW - 1).name);
    assert_null(kallsyms_copy_find(copy, UINT64_MAX).name);
    kallsyms_copy_free(copy);
}

TEST(a_copy_with_hidden_addresses_is_not_used)
{
    assert_null(open_copy(0));
    assert_null(kallsyms_copy_open(-1, "_text", NOW));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_image_of_an_earlier_boot_is_named),
        cmocka_unit_test(nothing_outside_the_image_is_named),
        cmocka_unit_test(a_copy_with_hidden_addresses_is_not_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
