#include "analysis/gpu_waits.h"
#include "analysis/summary.h"
#include "analysis/timeline.h"
#include "event/clock_map.h"
#include "event/merge.h"

#include "unit.h"

/* A script has one step each nanosecond from 1: a letter begins a call, ')' ends one, 'X' ends the
 * thread, and '.' is nothing. */
static void play(const char *script, struct range range, enum timeline_order order, struct sink out)
{
    static const char letters[26][2] = {"a", "b", "c", "d"};
    struct input input = {.catalog = catalog_new(),
                          .info = {.start_ns = 1, .end_ns = strlen(script) + 1}};
    struct timeline *timeline = timeline_new(&input, range, order, out);
    for (const char *step = script; *step; step++) {
        char text[] = {'<', *step, '>', '\0'};
        struct arg arg = {.name = "text", .kind = ARG_TEXT, .text = text};
        struct event event = {.time_ns = (uint64_t)(step - script) + 1, .pid = 7, .tid = 7};
        if (*step == '.')
            continue;
        event.type = *step == ')' ? EVENT_END : *step == 'X' ? EVENT_STATE : EVENT_BEGIN;
        if (event.type == EVENT_STATE)
            event.state.state = THREAD_GONE;
        if (event.type == EVENT_BEGIN) {
            event.slice.name = letters[*step - 'a'];
            event.slice.args.items = &arg;
            event.slice.args.count = 1;
        }
        catalog_assign_thread(input.catalog, &event);
        sink_send(timeline_sink(timeline), &event);
    }
    struct error err;
    assert_int_equal(timeline_finish(timeline, &err), 0);
    timeline_free(timeline);
    catalog_free(input.catalog);
}

static void print_slice(void *out, const struct event *event)
{
    if (event->type == EVENT_SLICE)
        fprintf(out, "%s%s%s%d-%d%s ", event->slice.name, event->slice.args.items[0].text,
                event->open_start ? ".." : "", (int)event->time_ns,
                (int)(event->time_ns + event->dur_ns), event->open_end ? ".." : "");
}

static char *slices_of(const char *script, struct range range)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    play(script, range, TIMELINE_BY_START, (struct sink){print_slice, out});
    fclose(out);
    return text;
}

TEST(slices_come_in_the_order_that_they_begin_with_their_arguments)
{
    assert_owned_equal(slices_of("ab)c))", RANGE_ALL), "a<a>1-6 b<b>2-3 c<c>4-5 ");
}

TEST(a_stray_end_is_ignored_and_an_open_slice_is_cut)
{
    assert_owned_equal(slices_of(")ab).", RANGE_ALL), "a<a>2-6.. b<b>3-4 ");
    assert_owned_equal(slices_of("aX...", RANGE_ALL), "a<a>1-2.. ");
}

TEST(a_range_cuts_slices_even_with_no_event_in_it)
{
    assert_owned_equal(slices_of("ad)b..)c))", (struct range){5, 8}),
                       "a<a>..5-8.. b<b>..5-7 c<c>8-8.. ");
    assert_owned_equal(slices_of("a....)", (struct range){3, 4}), "a<a>..3-4.. ");
}

TEST(recursion_counts_once_in_a_total)
{
    struct summary summary = {0};
    play("aba.)))a)", RANGE_ALL, TIMELINE_AS_FINISHED, summary_sink(&summary));
    struct slice_list calls = slice_totals_sorted(&summary.slices, SLICE_CALL, slice_by_self);
    assert_string_equal(calls.items[0].name, "a");
    assert_int_equal(calls.items[0].count, 3);
    assert_int_equal(calls.items[0].total_ns, 6 + 1);
    assert_int_equal(calls.items[0].self_ns, 2 + 2 + 1);
    assert_int_equal(calls.items[0].longest_ns, 6);
    assert_int_equal(calls.items[1].self_ns, 2);
    vec_free(&calls);
    summary_free(&summary);
}

TEST(frame_percentiles_are_by_nearest_rank)
{
    struct slice_totals totals = {0};
    for (uint64_t i = 0; i < 200; i++)
        slice_totals_add(&totals, &(struct event){.type = EVENT_SLICE,
                                                  .slice.kind = SLICE_FRAME,
                                                  .slice.track = 1,
                                                  .dur_ns = i * 7 % 200 + 1});
    struct frame_statistics frames = frame_statistics(totals.frames.items);
    assert_int_equal(frames.p50_ns, 100);
    assert_int_equal(frames.p90_ns, 180);
    assert_int_equal(frames.p99_ns, 198);
    for (uint64_t i = 0; i < SLOWEST_FRAMES; i++)
        assert_int_equal(totals.frames.items[0].slowest[i].dur_ns, 200 - i);
    slice_totals_free(&totals);
}

static const char *verdict_of(struct range gpu, const char *zone, struct range wait)
{
    struct gpu_waits waits = {0};
    struct event slice = {.type = EVENT_SLICE, .slice.kind = SLICE_GPU, .pid = 7, .slice.name = ""};
    slice.time_ns = gpu.start_ns;
    slice.dur_ns = gpu.end_ns - gpu.start_ns;
    gpu_waits_add(&waits, &slice, 7, 1);
    slice = (struct event){
        .type = EVENT_SLICE, .slice.kind = SLICE_ZONE, .thread = 1, .slice.name = zone};
    slice.time_ns = wait.start_ns;
    slice.dur_ns = wait.end_ns - wait.start_ns;
    gpu_waits_add(&waits, &slice, 7, 1);
    const char *waited_on = gpu_verdict(&waits, 100).waited_on;
    gpu_waits_free(&waits);
    return waited_on;
}

TEST(a_frame_waits_on_the_gpu_only_while_that_is_busy)
{
    struct range most = {10, 90}, little = {10, 20};
    assert_string_equal(verdict_of(most, "vkWaitForFences", most), "gpu");
    assert_string_equal(verdict_of(most, "physics", most), "cpu");
    assert_string_equal(verdict_of(little, "vkWaitForFences", most), "cpu");
    assert_string_equal(verdict_of(little, "vkQueuePresentKHR", most), "display");
    assert_string_equal(verdict_of(most, "vkQueuePresentKHR", most), "gpu");
}

TEST(a_clock_map_follows_drift_between_pairs_and_the_nominal_rate_beyond)
{
    struct clock_map map = {.ticks_per_second = 1000000};
    clock_map_add(&map, 1000, 5000000);
    clock_map_add(&map, 2000, 6100000);
    clock_map_add(&map, 1500, 7000000);
    assert_int_equal(clock_map_to_ns(&map, 900), 4900000);
    assert_int_equal(clock_map_to_ns(&map, 1500), 5550000);
    assert_int_equal(clock_map_to_ns(&map, 2100), 6200000);
    clock_map_free(&map);
    assert_int_equal(ticks_unwrap(0x02, 8, 0x1fe), 0x202);
    assert_int_equal(ticks_unwrap(0xfe, 8, 0x202), 0x1fe);
}

struct random_feed {
    struct feed feed;
    uint64_t seed, left;
};

static bool next_random(struct feed *feed)
{
    struct random_feed *random = (struct random_feed *)feed;
    feed->head.time_ns += random_below(&random->seed, 3);
    feed->head.instructions.count = feed->rank;
    return random->left--;
}

TEST(a_merge_is_in_order_of_time_and_then_of_rank)
{
    struct random_feed feeds[20];
    struct merge merge = {0};
    for (uint64_t i = 0; i < COUNT_OF(feeds); i++) {
        feeds[i] = (struct random_feed){{.next = next_random, .rank = i * 7 % 20}, i, i};
        merge_add(&merge, &feeds[i].feed);
    }
    uint64_t count = 0, previous = 0;
    for (struct event *event; (event = merge_first(&merge)); merge_advance(&merge), count++) {
        assert_true(event->time_ns * 20 + event->instructions.count >= previous);
        previous = event->time_ns * 20 + event->instructions.count;
    }
    assert_int_equal(count, 19 * 20 / 2);
    merge_free(&merge);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_come_in_the_order_that_they_begin_with_their_arguments),
        cmocka_unit_test(a_stray_end_is_ignored_and_an_open_slice_is_cut),
        cmocka_unit_test(a_range_cuts_slices_even_with_no_event_in_it),
        cmocka_unit_test(recursion_counts_once_in_a_total),
        cmocka_unit_test(frame_percentiles_are_by_nearest_rank),
        cmocka_unit_test(a_frame_waits_on_the_gpu_only_while_that_is_busy),
        cmocka_unit_test(a_clock_map_follows_drift_between_pairs_and_the_nominal_rate_beyond),
        cmocka_unit_test(a_merge_is_in_order_of_time_and_then_of_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
