#include "analysis/timeline.h"

#include "recording.h"
#include "unit.h"

/* The window is short enough that several chunks begin inside the waits. */
static void assert_timeline(uint64_t from_ms, uint64_t to_ms, const char *expected)
{
    struct script script = script_new(SECOND, 64 * MIB);
    script_thread(&script, 0, 1, "main");
    script_state(&script, 0, 1, THREAD_RUNNING, NULL);
    script_sample(&script, 50, 1, "ma");
    script_state(&script, 100, 1, THREAD_BLOCKED, NULL);
    script_thread(&script, 250, 2, "first");
    script_state(&script, 250, 2, THREAD_PREEMPTED, NULL);
    script_add(&script, (struct event){.type = EVENT_WAIT_STACK, .time_ns = AT(400), .tid = 1},
               "mw");
    script_state(&script, 450, 2, THREAD_GONE, NULL);
    script_state(&script, 600, 1, THREAD_RUNNING, NULL);
    script_thread(&script, 750, 2, "second");
    script_state(&script, 750, 2, THREAD_BLOCKED, "tw");
    struct buffer file = script_save(&script, 900);
    script_free(&script);
    struct input *input = input_of(&file);
    assert_owned_equal(
        timeline_text(input, (struct range){.start_ns = AT(from_ms), .end_ns = AT(to_ms)}),
        expected);
    input_close(input);
    vec_free(&file);
}

TEST(intervals_are_whole_across_chunks_and_a_tid_can_be_used_again)
{
    assert_timeline(0, 5000,
                    "0-100 main running\n"
                    "50 main sample ma\n"
                    "100-600 main blocked mw\n"
                    "250-450 first preempted\n"
                    "450 first gone\n"
                    "600-900.. main running\n"
                    "750-900.. second blocked tw\n");
}

TEST(a_range_cuts_intervals_and_marks_the_cuts)
{
    assert_timeline(60, 300,
                    "..60-100 main running\n"
                    "100-300.. main blocked mw\n"
                    "250-300.. first preempted\n");
}

TEST(a_range_with_no_event_in_it_still_has_the_wait)
{
    assert_timeline(110, 120, "..110-120.. main blocked mw\n");
    assert_timeline(800, 850,
                    "..800-850.. main running\n"
                    "..800-850.. second blocked tw\n");
}

TEST(an_interval_that_fits_exactly_is_not_open)
{
    assert_timeline(100, 600,
                    "100-600 main blocked mw\n"
                    "250-450 first preempted\n"
                    "450 first gone\n");
}

TEST(a_range_past_the_end_is_empty)
{
    assert_timeline(1000, 2000, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_are_whole_across_chunks_and_a_tid_can_be_used_again),
        cmocka_unit_test(a_range_cuts_intervals_and_marks_the_cuts),
        cmocka_unit_test(a_range_with_no_event_in_it_still_has_the_wait),
        cmocka_unit_test(an_interval_that_fits_exactly_is_not_open),
        cmocka_unit_test(a_range_past_the_end_is_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
