#include <inttypes.h>

#include "i915_tools/digits.h"
#include "unit.h"

static void check_whole(uint64_t value)
{
    char ours[DIGITS_ROOM], theirs[DIGITS_ROOM];
    *digits_whole(ours, value) = '\0';
    snprintf(theirs, sizeof theirs, "%" PRIu64, value);
    assert_string_equal(ours, theirs);
}

static void check_real(double value)
{
    char ours[DIGITS_ROOM], theirs[DIGITS_ROOM];
    *digits_real(ours, value) = '\0';
    snprintf(theirs, sizeof theirs, "%f", value);
    assert_string_equal(ours, theirs);
}

TEST(whole_numbers_are_printfs)
{
    uint64_t seed = 1;
    for (uint64_t power = 1, i = 0; i < 20; i++, power *= 10) {
        check_whole(power - 1);
        check_whole(power);
    }
    for (unsigned i = 0; i < 100000; i++)
        check_whole(random_next(&seed) >> i % 64);
}

TEST(real_numbers_are_printfs_even_at_a_tie)
{
    uint64_t seed = 1;
    const double odd[] = {0, -0.0, -1.5, 0.9999995, 0.99999951, 99999999.9999999, 1e19, -1.7e308};
    for (size_t i = 0; i < COUNT_OF(odd); i++)
        check_real(odd[i]);
    for (unsigned i = 0; i < 50000; i++) {
        check_real(i / 128.0);
        check_real((i * 20 + 0.5) / 1e6);
        check_real((double)(random_next(&seed) >> i % 64) / 999983);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_numbers_are_printfs),
        cmocka_unit_test(real_numbers_are_printfs_even_at_a_tie),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
