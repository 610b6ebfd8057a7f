#include "export/html/thinning.h"

#include "unit.h"

/* The limits become 150 states, 1,200 slices and 200 values. */
#define SHARE 1000

static const struct range spike = {5000000, 5100000};

static struct lanes one_lane(enum lane_kind kind)
{
    struct lanes lanes = {.share = SHARE};
    vec_push(&lanes, (struct lane){.kind = kind});
    vec_push(&lanes.near, spike);
    return lanes;
}

static void add(struct lanes *lanes, struct item item)
{
    item.count = 1;
    item.ns = item.end_ns - item.start_ns;
    vec_push(&lanes->items[0].items, item);
    thinning_note(lanes, lanes->items[0].kind, &item);
}

static bool is_near(const struct item *item)
{
    return item->end_ns >= spike.start_ns && item->start_ns <= spike.end_ns;
}

TEST(states_keep_their_totals_and_their_detail_near_a_spike)
{
    struct lanes lanes = one_lane(LANE_STATES);
    uint64_t totals[4] = {0}, time_ns = 0, near = 0;
    for (uint64_t i = 0, seed = 1; i < 20000; i++) {
        struct item item = {time_ns, time_ns + 1 + random_below(&seed, 3000),
                            .what = (uint32_t)random_below(&seed, 4), .type = THREAD_BLOCKED};
        totals[item.what] += item.end_ns - time_ns;
        near += is_near(&item);
        time_ns = item.end_ns;
        add(&lanes, item);
        assert_in_range(lanes.items[0].items.count, 1, 2 * 150 + near + 1);
    }
    thinning_finish(&lanes);
    assert_in_range(lanes.items[0].items.count, near + 1, near + 150);
    uint64_t at_ns = 0, count = 0;
    vec_each (item, &lanes.items[0].items) {
        assert_int_equal(item->start_ns, at_ns);
        at_ns = item->end_ns;
        totals[item->what] -= item->end_ns - item->start_ns;
        count += item->count;
        near -= is_near(item) && !item->flags;
    }
    assert_memory_equal(totals, (uint64_t[4]){0}, sizeof totals);
    assert_int_equal(count, 20000);
    assert_int_equal(near, 0);
    lanes_free(&lanes);
}

TEST(merged_slices_still_nest)
{
    struct lanes lanes = one_lane(LANE_SLICES);
    for (uint64_t at_ns = 0; at_ns < 10000000; at_ns += 700) {
        add(&lanes, (struct item){at_ns + 100, at_ns + 200, .what = 3, .depth = 2});
        add(&lanes, (struct item){at_ns, at_ns + 500, .what = 2, .depth = 1});
    }
    add(&lanes, (struct item){0, 10000500, .what = 1});
    thinning_finish(&lanes);
    const struct items *items = &lanes.items[0].items;
    assert_in_range(items->count, 1, 1200 + 2 * 145);
    uint64_t middle_ns = 0;
    vec_each (item, items) {
        middle_ns += item->depth == 1 ? item->ns : 0;
        assert_int_equal(item->what, item->depth + 1);
        if (item->depth == 2)
            assert_true(item[1].start_ns <= item->start_ns && item[1].end_ns >= item->end_ns);
    }
    assert_int_equal(middle_ns, 14286 * 500);
    lanes_free(&lanes);
}

TEST(a_counter_keeps_its_extremes)
{
    struct lanes lanes = one_lane(LANE_COUNTER);
    for (uint64_t i = 0; i < 4000; i++)
        add(&lanes, (struct item){i * 1000, i * 1000, .value = i == 777 ? 9 : i == 778 ? -9 : 0});
    thinning_finish(&lanes);
    int seen = 0;
    vec_each (item, &lanes.items[0].items)
        seen += item->value != 0;
    assert_int_equal(seen, 2);
    assert_in_range(lanes.items[0].items.count, 3, 200);
    lanes_free(&lanes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(states_keep_their_totals_and_their_detail_near_a_spike),
        cmocka_unit_test(merged_slices_still_nest),
        cmocka_unit_test(a_counter_keeps_its_extremes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
