#include "export/proto.h"

#include "unit.h"

TEST(matches_the_examples_in_the_encoding_guide)
{
    struct buffer out = {0};
    proto_string(&out, 2, "testing");
    size_t nested = proto_begin(&out, 3);
    proto_uint(&out, 1, 150);
    proto_end(&out, nested);
    assert_int_equal(out.count, 14);
    assert_memory_equal(out.items, "\x12\x07testing\x1a\x03\x08\x96\x01", 14);
    vec_free(&out);
}

static void compare_with_inside_out(size_t size)
{
    uint8_t *body = must_calloc(size, 1);
    for (size_t i = 0; i < size; i++)
        body[i] = (uint8_t)(i % 251);

    struct buffer inner = {0}, expected = {0}, out = {0};
    proto_bytes(&inner, 900, body, size);
    proto_uint(&inner, 1, 7);
    proto_bytes(&expected, 1, inner.items, inner.count);

    size_t outer_start = proto_begin(&out, 1), inner_start = proto_begin(&out, 900);
    buffer_bytes(&out, body, size);
    proto_end(&out, inner_start);
    proto_uint(&out, 1, 7);
    proto_end(&out, outer_start);

    assert_int_equal(out.count, expected.count);
    assert_int_equal(memcmp(out.items, expected.items, out.count), 0);
    vec_free(&inner);
    vec_free(&expected);
    vec_free(&out);
    free(body);
}

TEST(nested_lengths_grow_at_each_varint_boundary)
{
    compare_with_inside_out(0);
    for (unsigned bits = 7; bits <= 21; bits += 7)
        for (size_t size = (1u << bits) - 9; size <= (1u << bits) + 1; size++)
            compare_with_inside_out(size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_the_examples_in_the_encoding_guide),
        cmocka_unit_test(nested_lengths_grow_at_each_varint_boundary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
