#include "base/units.h"

#include <string.h>
#include <time.h>

#include "unit.h"

typedef int parser(const char *text, uint64_t *value, struct error *err);

static uint64_t parsed(parser *parse, const char *text)
{
    struct error err;
    uint64_t value;
    if (parse(text, &value, &err) < 0)
        fail_msg("%s", err.text);
    return value;
}

static void assert_refused(parser *parse, const char *text)
{
    struct error err;
    if (parse(text, &(uint64_t){0}, &err) == 0)
        fail_msg("'%s' was accepted", text);
    assert_true(err.usage);
    assert_non_null(strstr(err.text, text));
}

TEST(parses_what_people_type)
{
    assert_int_equal(parsed(parse_duration, "500us"), 500000);
    assert_int_equal(parsed(parse_duration, "500µs"), 500000);
    assert_int_equal(parsed(parse_duration, "20 ms"), 20000000);
    assert_int_equal(parsed(parse_duration, "1.5s"), 1500000000);
    assert_int_equal(parsed(parse_duration, "0.000000007s"), 7);
    assert_int_equal(parsed(parse_duration, "2m"), 120000000000);
    assert_int_equal(parsed(parse_size, "4096"), 4096);
    assert_int_equal(parsed(parse_size, "32kb"), 32768);
    assert_int_equal(parsed(parse_size, "64MiB"), 67108864);
    assert_int_equal(parsed(parse_size, "1.5g"), 1610612736);
    assert_int_equal(parsed(parse_count, "999999999999999999"), 999999999999999999);
}

TEST(refuses_the_rest_and_repeats_it)
{
    static const char *const numbers[] = {"",    ".",     "-1",   "+1",
                                          " 1",  "1e3",   "0x10", "inf",
                                          "nan", "1.2.3", "1,5",  "99999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char *duration = must_format("%ss", numbers[i]);
        assert_refused(parse_duration, duration);
        assert_refused(parse_size, numbers[i]);
        assert_refused(parse_count, numbers[i]);
        free(duration);
    }
    assert_refused(parse_duration, "20");
    assert_refused(parse_duration, "999999999d");
    assert_refused(parse_size, "20ms");
    assert_refused(parse_count, "1.5");
}

TEST(formats_to_three_digits)
{
    assert_string_equal(format_duration(999).text, "999 ns");
    assert_string_equal(format_duration(999600).text, "1 ms");
    assert_string_equal(format_duration(86000000).text, "86 ms");
    assert_string_equal(format_duration(99960000).text, "100 ms");
    assert_string_equal(format_duration(1254000000).text, "1.25 s");
    assert_string_equal(format_duration(900 * SECOND).text, "15 min");
    assert_string_equal(format_duration(9000 * SECOND).text, "2.5 h");
    assert_string_equal(format_size(1023).text, "1023 B");
    assert_string_equal(format_size(217088).text, "212 KiB");
    assert_string_equal(format_size(1572864).text, "1.5 MiB");
    assert_string_equal(format_count(999).text, "999");
    assert_string_equal(format_count(12345).text, "12,345");
    assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

TEST(wall_time_is_local)
{
    setenv("TZ", "EAST-2", 1);
    tzset();
    assert_string_equal(format_wall_time(1000000000025999999).text, "2001-09-09 03:46:40.025");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parses_what_people_type),
        cmocka_unit_test(refuses_the_rest_and_repeats_it),
        cmocka_unit_test(formats_to_three_digits),
        cmocka_unit_test(wall_time_is_local),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
