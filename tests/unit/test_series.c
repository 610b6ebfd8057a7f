/* Which numbered snapshots are kept. */
#include "recorder/series.h"
#include "unit.h"

enum { DISK = 1, LOCK, CPU };

static struct series series_of(uint64_t most)
{
    return (struct series){"/nonexistent/spike.rv", "", .most_kept = most};
}

/* Gives the number of the file that it pushes out, 0 for none, or -1 if it is not kept. */
static int offer(struct series *series, struct series_file file)
{
    file.number = series_number(series, file);
    return file.number ? (int)series_add(series, file, false).number : -1;
}

#define OFFER(series, length, why) \
    offer(series, (struct series_file){.severity_ns = (length), .cause = (why)})

TEST(a_frequent_cause_does_not_push_out_the_only_example_of_another)
{
    struct series series = series_of(3);
    assert_int_equal(OFFER(&series, 10, LOCK), 0);
    assert_int_equal(OFFER(&series, 200, DISK), 0);
    assert_int_equal(OFFER(&series, 100, DISK), 0);
    assert_int_equal(OFFER(&series, 300, DISK), 3);
    assert_int_equal(OFFER(&series, 150, DISK), -1);
    assert_int_equal(OFFER(&series, 20, LOCK), 1);
    assert_int_equal(OFFER(&series, 5, CPU), 2);
    /* With as many causes as files, the mildest goes. */
    assert_int_equal(OFFER(&series, 4, CPU + 1), -1);
    assert_int_equal(OFFER(&series, 6, CPU + 1), 6);
    series_free(&series);
}

TEST(a_long_stall_keeps_its_number_and_is_ranked_by_its_real_length)
{
    struct series series = series_of(1);
    struct series_file stall = {.id = 7, .severity_ns = 3};
    stall.number = series_number(&series, stall);
    series_add(&series, stall, true);
    stall.severity_ns = 12;
    assert_int_equal(series_number(&series, stall), 1);
    assert_int_equal(offer(&series, stall), 0);
    assert_int_equal(OFFER(&series, 4, 0), -1);
    assert_int_equal(series_threshold_ns(&series), 12);
    series_free(&series);
}

TEST(of_crashes_the_newest_are_kept)
{
    struct series series = {"/nonexistent/a.b/out", "crash-", 2, .keeps_newest = true};
    for (int count = 1; count < 6; count++)
        assert_int_equal(OFFER(&series, 0, 0), MAX(count - 2, 0));
    assert_owned_equal(series_path(&series, 5), "/nonexistent/a.b/out-crash-5");
    series_free(&series);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frequent_cause_does_not_push_out_the_only_example_of_another),
        cmocka_unit_test(a_long_stall_keeps_its_number_and_is_ranked_by_its_real_length),
        cmocka_unit_test(of_crashes_the_newest_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
