#include "analysis/slice_tables.h"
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

static void add_slice(void *tables, const struct event *slice)
{
    slice_tables_add(tables, slice);
}

TEST(recursion_counts_once_in_a_total)
{
    struct slice_table tables[SLICE_KIND_END] = {0};
    play("aba.)))a)", RANGE_ALL, TIMELINE_AS_FINISHED, (struct sink){add_slice, tables});
    slice_tables_rank(tables);
    struct slice_table calls = tables[SLICE_CALL];
    assert_string_equal(calls.items[0].name, "a");
    assert_int_equal(calls.items[0].count, 3);
    assert_int_equal(calls.items[0].total_ns, 6 + 1);
    assert_int_equal(calls.items[0].self_ns, 2 + 2 + 1);
    assert_int_equal(calls.items[0].longest_ns, 6);
    assert_int_equal(calls.items[1].self_ns, 2);
    slice_tables_free(tables);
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
        cmocka_unit_test(a_clock_map_follows_drift_between_pairs_and_the_nominal_rate_beyond),
        cmocka_unit_test(a_merge_is_in_order_of_time_and_then_of_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
