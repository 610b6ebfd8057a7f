#include "base/intern.h"

#include "unit.h"

TEST(numbers_strings_in_order_and_keeps_them_in_place)
{
    struct intern table = {0};
    const char *first = intern_get(&table, intern_text(&table, "name 1"));
    for (unsigned pass = 0; pass < 2; pass++) {
        for (uint32_t id = 1; id <= 5000; id++) {
            char *text = must_format("name %u", id);
            assert_int_equal(intern_text(&table, text), id);
            assert_owned_equal(text, intern_get(&table, id));
        }
    }
    assert_ptr_equal(intern_get(&table, 1), first);
    intern_free(&table);
}

TEST(nul_bytes_and_lengths_tell_strings_apart)
{
    struct intern table = {0};
    assert_int_equal(intern_bytes(&table, BYTES("")), 1);
    assert_int_equal(intern_bytes(&table, BYTES("\0")), 2);
    assert_int_equal(intern_bytes(&table, BYTES("a\0b")), 3);
    assert_int_equal(intern_bytes(&table, BYTES("a\0c")), 4);
    assert_int_equal(intern_text(&table, ""), 1);
    assert_memory_equal(intern_get(&table, 4), "a\0c", 4);
    intern_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_strings_in_order_and_keeps_them_in_place),
        cmocka_unit_test(nul_bytes_and_lengths_tell_strings_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
