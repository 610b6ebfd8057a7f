#include "source/ebpf/actors.h"

#include <stdio.h>

#include "source/ebpf/crowd.h"
#include "unit.h"

struct turn {
    uint32_t pid, tid;
    uint64_t dur_ns;
};

/* A thread that was runnable for 1,000 ns, during which these had the CPU. */
static bool judge(const struct turn *turns, struct waker *blocker)
{
    static struct actor_name name;
    struct ebpf_resume resume = {.runnable_for_ns = 1000};
    struct ebpf_turns past = {.count = EBPF_TURNS - 1};
    for (uint64_t time_ns = 0; turns->tid; time_ns += turns++->dur_ns) {
        struct ebpf_turn *turn = &past.last[past.count++ % EBPF_TURNS];
        *turn = (struct ebpf_turn){time_ns,
                                   time_ns + turns->dur_ns,
                                   turns->pid + 7000,
                                   turns->tid + 7000,
                                   {.pid = turns->pid, .tid = turns->tid}};
        snprintf(turn->actor.name, sizeof turn->actor.name, "t%u", turns->tid);
    }
    crowd_judge(&resume, &(struct crowd_count){.end_ns = 1000}, &past, &(struct ebpf_turn){0});
    return resume_was_crowded_out(&resume, blocker, &name);
}

static void a_thread_with_most_of_the_time_is_the_blocker(void **state)
{
    (void)state;
    struct waker blocker;
    assert_true(judge((struct turn[]){{1, 2, 300}, {5, 5, 400}, {1, 2, 201}, {0}}, &blocker));
    assert_int_equal(blocker.evidence, EVIDENCE_SWITCH);
    assert_int_equal(blocker.pid, 1);
    assert_int_equal(blocker.tid, 2);
    assert_string_equal(blocker.name, "t2");
}

static void threads_that_share_most_of_it_give_only_their_process(void **state)
{
    (void)state;
    struct waker blocker;
    assert_true(judge((struct turn[]){{1, 2, 300}, {5, 5, 400}, {1, 3, 300}, {0}}, &blocker));
    assert_int_equal(blocker.pid, 1);
    assert_int_equal(blocker.tid, 0);
}

static void nobody_is_named_for_half_of_it(void **state)
{
    (void)state;
    struct waker blocker;
    assert_true(judge((struct turn[]){{1, 1, 500}, {5, 5, 500}, {0}}, &blocker));
    assert_int_equal(blocker.evidence, EVIDENCE_NONE);
    assert_null(blocker.name);
}

static void a_cpu_that_was_mostly_idle_is_not_contention(void **state)
{
    (void)state;
    struct waker blocker;
    assert_false(judge((struct turn[]){{1, 1, 300}, {5, 5, 200}, {0}}, &blocker));
}

static void a_kernel_thread_has_no_ids_and_a_name_in_brackets(void **state)
{
    (void)state;
    struct actor_name name;
    struct waker waker = actor_as_waker(
        &(struct ebpf_actor){EBPF_ACTOR_KERNEL_THREAD, 9, 9, "kworker/u128:10"}, &name);
    assert_string_equal(waker.name, "[kworker/u128:10]");
    assert_int_equal(waker.pid, 0);
    assert_int_equal(waker.tid, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_with_most_of_the_time_is_the_blocker),
        cmocka_unit_test(threads_that_share_most_of_it_give_only_their_process),
        cmocka_unit_test(nobody_is_named_for_half_of_it),
        cmocka_unit_test(a_cpu_that_was_mostly_idle_is_not_contention),
        cmocka_unit_test(a_kernel_thread_has_no_ids_and_a_name_in_brackets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
