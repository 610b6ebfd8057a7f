#include "base/json.h"

#include "base/alloc.h"
#include "unit.h"

TEST(nests_with_commas_only_between_values)
{
    char *text;
    size_t size;
    struct json json = {.out = open_memstream(&text, &size)};
    json_open(&json, NULL, '{');
    json_open(&json, "none", '[');
    json_close(&json, ']');
    json_open(&json, "some", '[');
    json_number(&json, NULL, UINT64_MAX);
    json_signed(&json, NULL, INT64_MIN);
    json_string(&json, NULL, NULL);
    json_close(&json, ']');
    json_close(&json, '}');
    json_end_line(&json);
    json_bool(&json, NULL, false);
    fclose(json.out);
    assert_owned_equal(
        text, "{\"none\":[],\"some\":[18446744073709551615,-9223372036854775808,null]}\nfalse");
}

TEST(escapes_keys_and_values)
{
    char *text;
    size_t size;
    struct json json = {.out = open_memstream(&text, &size)};
    json_string(&json, "\"\\", "\n\033\x7f\xc2\x9b£日");
    fclose(json.out);
    assert_owned_equal(text, "\"\\\"\\\\\":\"\\u000a\\u001b\\u007f\\u009b£日\"");
}

TEST(writes_values_of_any_length)
{
    for (int length = 900; length < 2200; length++) {
        char *text, *word = must_format("%*s\n", length, "");
        size_t size;
        struct json json = {.out = open_memstream(&text, &size)};
        json_open(&json, NULL, '{');
        json_double(&json, word, -1.2345678901234567e-100);
        json_close(&json, '}');
        fclose(json.out);
        char *expected =
            must_format("{\"%*s\\u000a\":%.17g}", length, "", -1.2345678901234567e-100);
        assert_owned_equal(text, expected);
        free(expected);
        free(word);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nests_with_commas_only_between_values),
        cmocka_unit_test(escapes_keys_and_values),
        cmocka_unit_test(writes_values_of_any_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
