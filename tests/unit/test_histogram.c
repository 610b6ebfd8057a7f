#include "base/units.h"
#include "base/vec.h"
#include "trigger/histogram.h"
#include "unit.h"

#define COUNT 5000

static int ascending(const void *a, const void *b)
{
    return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void assert_near(uint64_t value, uint64_t wanted)
{
    assert_in_range(value, wanted - wanted / 50, wanted + wanted / 50);
}

TEST(percentiles_agree_with_sorting)
{
    for (uint64_t round = 0, seed = 1; round < 20; round++) {
        struct histogram histogram = {0};
        uint64_t lengths[COUNT], total = 0;
        for (size_t i = 0; i < COUNT; i++) {
            lengths[i] = random_below(&seed, UINT64_C(2) << random_below(&seed, 26 + round));
            histogram_add(&histogram, lengths[i]);
        }
        qsort(lengths, COUNT, sizeof *lengths, ascending);
        struct usual usual = histogram_usual(&histogram);
        assert_near(usual.p50_ns, lengths[COUNT / 2 - 1]);
        assert_near(usual.p99_ns, lengths[COUNT / 100 * 99 - 1]);
        uint64_t p90_ns = lengths[COUNT / 10 * 9 - 1];
        assert_in_range(histogram_limit_ns(&histogram, 90), p90_ns + 1, p90_ns + p90_ns / 30);
        for (size_t i = 0; i < USUAL_BUCKETS; i++)
            total += usual.buckets[i];
        assert_int_equal(total, COUNT);
    }
}

TEST(untimed_spans_are_like_the_timed_short_ones_or_else_have_only_a_bound)
{
    struct histogram histogram = {0};
    for (int i = 0; i < 1000; i++)
        histogram_add_untimed(&histogram, MILLISECOND);
    for (int i = 0; i < 100; i++)
        histogram_add(&histogram, 8 * MILLISECOND);
    struct usual usual = histogram_usual(&histogram);
    assert_int_equal(usual.resolution_ns, MILLISECOND);
    assert_int_equal(usual.p50_ns, MILLISECOND);
    for (int i = 0; i < 30; i++)
        histogram_add(&histogram, 40 * MICROSECOND);
    usual = histogram_usual(&histogram);
    assert_int_equal(usual.resolution_ns, 0);
    assert_near(usual.p50_ns, 40 * MICROSECOND);
    assert_near(usual.p99_ns, 8 * MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_agree_with_sorting),
        cmocka_unit_test(untimed_spans_are_like_the_timed_short_ones_or_else_have_only_a_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
