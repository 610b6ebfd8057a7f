#include "source/perf/decode/lbr_stacks.h"

#include "unit.h"

#define DEPTH 4

/* `calls` has a letter for each, root first, of which the hardware still holds the last `held`. */
static char *sample(struct lbr_stacks *stacks, pid_t tid, const char *calls, size_t held)
{
    uint64_t entries[DEPTH][3] = {0};
    size_t count = strlen(calls);
    for (size_t i = 0; i < held; i++)
        entries[i][0] = entries[i][1] = (uint8_t)calls[count - 1 - i];
    struct perf_record record = {
        .tid = tid,
        .sample = {.branches = cursor_over(entries, held * sizeof *entries),
                   .branch_index = count % DEPTH}};
    struct perf_event_attr attr = {.branch_sample_type = PERF_SAMPLE_BRANCH_HW_INDEX};
    const struct lbr_stack *stack = lbr_stacks_add(stacks, &record, &attr, DEPTH);
    char *text = must_calloc(stack->calls.count + 1, 1);
    for (size_t i = 0; i < stack->calls.count; i++)
        text[i] = (char)stack->calls.items[i].from;
    return text;
}

TEST(keeps_the_root_on_the_way_down_and_back_up)
{
    struct lbr_stacks stacks = {0};
    assert_owned_equal(sample(&stacks, 1, "abc", 3), "abc");
    assert_owned_equal(sample(&stacks, 1, "abcdef", 4), "abcdef");
    assert_owned_equal(sample(&stacks, 1, "abcdefghi", 4), "abcdefghi");
    assert_owned_equal(sample(&stacks, 1, "abcdefg", 2), "abcdefg");
    lbr_stacks_free(&stacks);
}

TEST(does_not_stitch_across_threads_or_paths)
{
    struct lbr_stacks stacks = {0};
    assert_owned_equal(sample(&stacks, 1, "abcd", 4), "abcd");
    assert_owned_equal(sample(&stacks, 2, "xycdef", 4), "cdef");
    assert_owned_equal(sample(&stacks, 1, "abwxyz", 4), "wxyz");
    /* The same call, but in another slot. */
    assert_owned_equal(sample(&stacks, 1, "mnopqyrst", 4), "yrst");
    assert_owned_equal(sample(&stacks, 1, "mnopqyrst", 0), "");
    lbr_stacks_free(&stacks);
}

/* Architectural LBR gives the slot 0 for every sample. */
TEST(does_not_stitch_where_the_slot_never_moves)
{
    struct lbr_stacks stacks = {0};
    assert_owned_equal(sample(&stacks, 1, "abcd", 4), "abcd");
    assert_owned_equal(sample(&stacks, 1, "uvwxyzcd", 2), "cd");
    lbr_stacks_free(&stacks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_the_root_on_the_way_down_and_back_up),
        cmocka_unit_test(does_not_stitch_across_threads_or_paths),
        cmocka_unit_test(does_not_stitch_where_the_slot_never_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
