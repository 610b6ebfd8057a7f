#include "base/cursor.h"

#include "base/buffer.h"
#include "unit.h"

TEST(varints_match_the_dwarf_standard)
{
    /* DWARF 5, table 7.7, and the two ends of the range. */
    static const struct {
        uint64_t value;
        const char *bytes;
        size_t size;
    } cases[] = {
        {2, BYTES("\x02")},
        {127, BYTES("\x7f")},
        {128, BYTES("\x80\x01")},
        {129, BYTES("\x81\x01")},
        {12857, BYTES("\xb9\x64")},
        {0, BYTES("\0")},
        {UINT64_MAX, BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        buffer_varint(&out, cases[i].value);
        assert_int_equal(out.count, cases[i].size);
        assert_memory_equal(out.items, cases[i].bytes, out.count);
        vec_free(&out);

        for (size_t size = 0; size <= cases[i].size; size++) {
            struct cursor in = cursor_over(cases[i].bytes, size);
            uint64_t value = cursor_varint(&in);
            assert_int_equal(in.failed, size < cases[i].size);
            assert_true(in.failed || value == cases[i].value);
        }
    }
}

TEST(an_endless_varint_fails)
{
    struct cursor in = cursor_over(BYTES("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"));
    assert_int_equal(cursor_varint(&in), 0);
    assert_true(in.failed);
}

TEST(numbers_are_little_endian_and_failure_is_for_good)
{
    struct cursor in = cursor_over(BYTES("\x01\x02\x03\x04\x05\x06\x07\x08\x09"));
    assert_int_equal(cursor_u16(&in), 0x0201);
    assert_int_equal(cursor_u32(&in), 0x06050403);
    assert_false(in.failed);
    assert_int_equal(cursor_u32(&in), 0);
    assert_int_equal(cursor_u8(&in), 0);
    assert_true(cursor_take(&in, 0).failed);
}

TEST(strings_sizes_and_indexes_stay_in_bounds)
{
    struct cursor in = cursor_over(BYTES("one\0two"));
    assert_string_equal(cursor_string(&in), "one");
    assert_string_equal(cursor_string(&in), "");
    assert_true(in.failed);

    in = cursor_over(BYTES("\2ab\3cd"));
    assert_int_equal(cursor_sized(&in).left, 2);
    assert_true(cursor_sized(&in).failed);

    in = cursor_over(BYTES("\4\5"));
    assert_int_equal(cursor_index(&in, 5), 4);
    assert_int_equal(cursor_index(&in, 5), 0);
    assert_true(in.failed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(varints_match_the_dwarf_standard),
        cmocka_unit_test(an_endless_varint_fails),
        cmocka_unit_test(numbers_are_little_endian_and_failure_is_for_good),
        cmocka_unit_test(strings_sizes_and_indexes_stay_in_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
