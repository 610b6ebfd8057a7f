#include "source/stalls/idle_waits.h"
#include "unit.h"

/* A deeper wait has a lower stack pointer. */
#define SP(depth) (0x10000 - 0x100 * (depth))

static bool is_idle(struct idle_waits *waits, enum wait_class class, int fd, uint64_t depth)
{
    return idle_waits_take(waits, (struct seen_wait){class, fd, SP(depth), class, .visits = 1,
                                                     .is_read_call = class == WAIT_READ});
}

/* Whether a thread that often waits at depth 5, and then rests at another, is one that serves. */
static bool serves(enum wait_class class, enum socket_side side, uint64_t depth, bool is_on_lock)
{
    struct idle_waits waits = {0};
    while (!idle_waits_need_side(&waits))
        assert_true(is_idle(&waits, class, 4, 5));
    idle_waits_set_side(&waits, side);
    idle_waits_rest(&waits, SP(depth), is_on_lock);
    assert_true(is_idle(&waits, class, 4, 5));
    return idle_waits_are_settled(&waits);
}

TEST(a_worker_that_waits_for_input_within_its_jobs_serves_nobody)
{
    assert_false(serves(WAIT_READ, SIDE_CLIENT, 9, false));
    assert_false(serves(WAIT_POLL, SIDE_CLIENT, 2, false));
    assert_false(serves(WAIT_READ, SIDE_SERVER, 2, true));
    assert_false(serves(WAIT_READ, SIDE_EITHER, 2, false));
    assert_true(serves(WAIT_READ, SIDE_EITHER, 9, false));
    assert_true(serves(WAIT_POLL, SIDE_CLIENT, 9, true));
    assert_true(serves(WAIT_READ, SIDE_SERVER, 9, true));
    assert_true(serves(WAIT_READ, SIDE_SERVER, 2, false));
    assert_true(serves(WAIT_POLL, SIDE_UNKNOWN, 2, true));
}

TEST(what_blocks_under_an_event_loop_is_not_idle)
{
    struct idle_waits waits = {0};
    assert_true(is_idle(&waits, WAIT_QUEUE, 5, 3));
    assert_true(idle_waits_are_settled(&waits));
    assert_false(is_idle(&waits, WAIT_OTHER, 0, 9));
    assert_false(is_idle(&waits, WAIT_READ, 8, 2));
    assert_false(is_idle(&waits, WAIT_QUEUE, 9, 7));
    assert_true(is_idle(&waits, WAIT_QUEUE, 5, 7));
}

TEST(a_handlers_wait_that_was_seen_first_gives_way_to_the_loop)
{
    struct idle_waits waits = {0};
    assert_true(is_idle(&waits, WAIT_QUEUE, 9, 7));
    assert_true(is_idle(&waits, WAIT_QUEUE, 5, 3));
    assert_false(is_idle(&waits, WAIT_QUEUE, 9, 7));
}

TEST(a_reader_stays_idle_in_its_read_when_its_handler_runs_a_loop)
{
    struct idle_waits waits = {0};
    for (int i = 0; i < 3; i++) {
        assert_false(idle_waits_are_settled(&waits));
        assert_true(is_idle(&waits, WAIT_READ, 4, 2));
    }
    idle_waits_set_side(&waits, SIDE_SERVER);
    assert_true(idle_waits_are_settled(&waits));
    assert_true(is_idle(&waits, WAIT_QUEUE, 9, 7));
    assert_true(is_idle(&waits, WAIT_READ, 4, 2));
    assert_false(idle_waits_are_all_at(&waits, WAIT_READ));
}

TEST(a_breakpoint_on_a_connections_wait_sees_every_request_and_one_on_accept_does_not)
{
    struct idle_waits waits = {0};
    assert_true(is_idle(&waits, WAIT_ACCEPT, 3, 2));
    assert_false(idle_waits_are_all_at(&waits, WAIT_ACCEPT));
    while (!idle_waits_need_side(&waits)) {
        assert_true(is_idle(&waits, WAIT_READ, 4, 3));
        assert_false(idle_waits_are_all_at(&waits, WAIT_READ));
    }
    idle_waits_set_side(&waits, SIDE_SERVER);
    assert_true(idle_waits_are_all_at(&waits, WAIT_READ));
    assert_false(idle_waits_are_all_at(&waits, WAIT_ACCEPT));
    assert_int_equal(idle_waits_choose_call(&waits, WAIT_ACCEPT), WAIT_READ);
    idle_waits_forget(&waits, 0);
    assert_int_equal(idle_waits_choose_call(&waits, WAIT_READ), WAIT_ACCEPT);
}

TEST(a_breakpoint_on_a_helpers_reply_does_not_see_an_accept_loop)
{
    struct idle_waits waits = {0};
    assert_true(is_idle(&waits, WAIT_ACCEPT, 3, 2));
    assert_true(is_idle(&waits, WAIT_QUEUE, 5, 3));
    assert_false(idle_waits_are_all_at(&waits, WAIT_QUEUE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            a_breakpoint_on_a_connections_wait_sees_every_request_and_one_on_accept_does_not),
        cmocka_unit_test(a_breakpoint_on_a_helpers_reply_does_not_see_an_accept_loop),
        cmocka_unit_test(a_worker_that_waits_for_input_within_its_jobs_serves_nobody),
        cmocka_unit_test(what_blocks_under_an_event_loop_is_not_idle),
        cmocka_unit_test(a_handlers_wait_that_was_seen_first_gives_way_to_the_loop),
        cmocka_unit_test(a_reader_stays_idle_in_its_read_when_its_handler_runs_a_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
