#include "recording.h"
#include "report/diff/diff.h"
#include "unit.h"

#define PAIRS 40

/* Samples fall at random on 20 functions, and this share of them on z instead. */
static struct buffer profile(uint64_t *seed, uint64_t length_ms, uint64_t period_ms,
                             uint64_t z_percent)
{
    struct script script = script_new(60 * SECOND, 64 * MIB);
    script_thread(&script, 0, 1, "main");
    script_state(&script, 0, 1, THREAD_RUNNING, NULL);
    for (uint64_t ms = period_ms; ms < length_ms; ms += period_ms) {
        bool is_z = random_below(seed, 100) < z_percent;
        struct event sample = {
            .type = EVENT_SAMPLE, .time_ns = AT(ms), .tid = 1, .sample.name = "cpu-clock"};
        sample.sample.weight = sample.sample.cpu_ns = period_ms * MILLISECOND;
        script_add(&script, sample, (char[]){is_z ? 'z' : (char)('a' + random_below(seed, 20)), 0});
    }
    struct buffer file = script_save(&script, length_ms);
    script_free(&script);
    return file;
}

static size_t count_pairs_with_growth(uint64_t a_ms, uint64_t a_period_ms, uint64_t b_ms,
                                      uint64_t z_percent)
{
    uint64_t seed = 1;
    size_t count = 0;
    for (int pair = 0; pair < PAIRS; pair++) {
        struct buffer a = profile(&seed, a_ms, a_period_ms, 0),
                      b = profile(&seed, b_ms, 1, z_percent);
        struct input *inputs[] = {input_of(&a), input_of(&b)};
        struct diff diff;
        assert_int_equal(diff_find(&diff, inputs, NULL, &(struct error){0}), 0);
        count += diff.rows.count > 0;
        diff_free(&diff);
        input_close(inputs[0]);
        input_close(inputs[1]);
        vec_free(&a);
        vec_free(&b);
    }
    return count;
}

/* Each of 20 functions passes three standard deviations once in 740 times, so about 3% of pairs. */
TEST(chance_is_seldom_taken_for_growth)
{
    assert_in_range(count_pairs_with_growth(1000, 1, 1000, 0), 0, 4);
    assert_in_range(count_pairs_with_growth(250, 1, 1000, 0), 0, 4);
    assert_in_range(count_pairs_with_growth(1000, 1, 250, 0), 0, 4);
    assert_in_range(count_pairs_with_growth(1000, 4, 1000, 0), 0, 4);
}

TEST(a_new_function_of_a_few_percent_is_found)
{
    assert_int_equal(count_pairs_with_growth(1000, 1, 1000, 3), PAIRS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chance_is_seldom_taken_for_growth),
        cmocka_unit_test(a_new_function_of_a_few_percent_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
