/* Timeouts, the choice of a releaser, throttling, and calls whose arguments are nonsense. */
#include <linux/futex.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"
#include "source/waits/blockers/file_locks.h"
#include "source/waits/blockers/owners.h"
#include "source/waits/objects/objects.h"
#include "source/waits/releases/releases.h"
#include "source/waits/throttling.h"
#include "unit.h"

#define MS MILLISECOND

static struct tasks tasks;
static struct survey survey = {.tasks = &tasks, .clock = CLOCK_MONOTONIC};

static uint64_t now(void)
{
    return clock_now_ns(CLOCK_MONOTONIC);
}

/* The caller frees its descriptors. */
static struct wait describe(struct syscall call, uint64_t start_ns)
{
    struct process process = {.pid = getpid()};
    struct task task = {.tid = getpid(), .process = &process};
    struct wait wait = {.pid = getpid(), .tid = getpid(), .start_ns = start_ns, .call = call};
    survey_advance(&survey, now());
    wait_find_object(&survey, &task, NULL, false, &wait);
    return wait;
}

TEST(a_timeout_counts_from_the_start_of_the_wait)
{
    struct timespec length = {2, 500};
    uint64_t pointer = (uintptr_t)&length;
    assert_int_equal(describe((struct syscall){SYS_nanosleep, {pointer}}, now()).timeout_ns,
                     2 * SECOND + 500);
    assert_int_equal(
        describe((struct syscall){SYS_futex, {8, FUTEX_WAIT_PRIVATE, 0, pointer}}, now())
            .timeout_ns,
        2 * SECOND + 500);
    assert_int_equal(
        describe((struct syscall){SYS_futex, {8, FUTEX_WAKE_OP, 0, pointer}}, now()).timeout_ns, 0);
    struct wait wait = describe((struct syscall){SYS_ppoll, {0, 0, pointer}}, now());
    assert_int_equal(wait.waited_on, WAITED_ON_TIMER);

    uint64_t before_ns = now();
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    uint64_t start_ns = now() - SECOND, slack_ns = start_ns + SECOND - before_ns + MS;
    deadline.tv_sec += 3;
    const struct syscall calls[] = {
        {SYS_futex, {8, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, (uintptr_t)&deadline}},
        {SYS_futex, {8, FUTEX_LOCK_PI_PRIVATE, 0, (uintptr_t)&deadline}},
        {SYS_clock_nanosleep, {CLOCK_REALTIME, TIMER_ABSTIME, (uintptr_t)&deadline}},
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_in_range(describe(calls[i], start_ns).timeout_ns, 4 * SECOND - slack_ns,
                        4 * SECOND + MS);
}

/* Listing 19,000 members would stop the server's event loop for 30 ms. */
TEST(the_epoll_sets_of_a_process_with_many_descriptors_are_not_listed)
{
    int ends[2], sets[] = {epoll_create1(0), epoll_create1(0)};
    assert_int_equal(pipe(ends), 0);
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        epoll_ctl(sets[i], EPOLL_CTL_ADD, ends[0], &(struct epoll_event){.events = EPOLLIN});
        struct wait wait = describe((struct syscall){SYS_epoll_pwait, {(uint64_t)sets[i]}}, now());
        assert_int_equal(wait.waited_on, i ? WAITED_ON_POLL : WAITED_ON_PIPE);
        vec_free(&wait.descriptors);
        close(dup2(ends[0], 600));
        close(sets[i]);
    }
    close(ends[0]);
    close(ends[1]);
}

/* Arguments and memory come from the target, which can make them anything. */
TEST(random_calls_over_random_memory_name_no_owner)
{
    static uint64_t memory[512];
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        for (size_t i = 0; i < 16; i++)
            memory[random_below(&seed, COUNT_OF(memory))] =
                random_next(&seed) >> random_below(&seed, 64);
        /* One that is only a word among others. */
        memory[random_below(&seed, COUNT_OF(memory))] = (uint32_t)getpid();
        static const long common[] = {SYS_futex, SYS_ppoll, SYS_pselect6, SYS_fcntl};
        struct syscall call = {.number = round % 2 ? common[random_below(&seed, COUNT_OF(common))]
                                                   : (long)random_below(&seed, 460) - 1};
        for (size_t i = 0; i < COUNT_OF(call.args); i++) {
            uint64_t choices[] = {random_next(&seed), random_below(&seed, 10),
                                  (uintptr_t)memory + 4 * random_below(&seed, 900)};
            call.args[i] = choices[random_below(&seed, COUNT_OF(choices))];
        }
        struct wait wait = describe(call, now());
        assert_in_range(wait.waited_on, 0, WAITED_ON_END - 1);
        if (wait.waited_on == WAITED_ON_FILE_LOCK)
            assert_false(holds_conflicting_lock(&wait, getpid(), STDIN_FILENO));
        /* With these two, the kernel itself takes the word for an id. */
        if (wait.waited_on == WAITED_ON_FUTEX && wait.futex.command != FUTEX_LOCK_PI &&
            wait.futex.command != FUTEX_LOCK_PI2) {
            wait.futex.caller = (enum futex_caller)random_below(&seed, CALLER_BARRIER + 1);
            assert_int_equal(futex_owner(&survey, &wait).tid, 0);
        }
        vec_free(&wait.descriptors);
    }
}

/* --- Releases. A wait on the word at 64 has been watched since 1 s. --- */

struct write {
    pid_t tid;
    uint64_t time_ms; /* After 1 s. */
    bool is_release;
};

static struct wait watched(void)
{
    return (struct wait){.pid = 1,
                         .tid = 1,
                         .start_ns = SECOND,
                         .watched_ns = SECOND,
                         .waited_on = WAITED_ON_FUTEX,
                         .futex.address = 64};
}

static void add_writes(struct releases *releases, const struct write *writes)
{
    for (; writes->tid; writes++)
        releases_add(releases, &(struct hit){SECOND + writes->time_ms * MS, 1, writes->tid,
                                             PROBE_WORD, 64, .is_release = writes->is_release});
}

static pid_t judge(struct releases *releases, struct wait wait, uint64_t end_ms)
{
    const struct hit *hit = releases_judge(releases, &survey, &wait, SECOND + end_ms * MS);
    return hit ? hit->tid : 0;
}

#define RELEASER(wait, end_ms, ...)                                 \
    ({                                                              \
        struct releases releases_ = {0};                            \
        add_writes(&releases_, (struct write[]){__VA_ARGS__, {0}}); \
        pid_t tid_ = judge(&releases_, wait, end_ms);               \
        releases_free(&releases_);                                  \
        tid_;                                                       \
    })

TEST(a_lone_waiter_is_woken_by_the_first_release)
{
    struct wait wait = watched();
    assert_int_equal(RELEASER(wait, 52, {3, 51, true}, {2, 50, true}), 2);
    assert_int_equal(RELEASER(wait, 52, {2, 50, true}, {3, 51, false}), 2);
    assert_int_equal(RELEASER(wait, 52, {2, 53, true}), 0);
    wait.has_fellows = true;
    assert_int_equal(RELEASER(wait, 52, {3, 51, true}, {2, 50, true}), 0);
}

TEST(nobody_ends_a_wait_that_timed_out)
{
    struct wait wait = watched();
    wait.timeout_ns = 52 * MS;
    assert_int_equal(RELEASER(wait, 52, {2, 51, true}), 0);
}

TEST(a_write_of_unknown_purpose_counts_only_if_it_is_the_only_one)
{
    struct wait wait = watched();
    assert_int_equal(RELEASER(wait, 52, {2, 51, false}), 0);
    wait.is_watched_everywhere = true;
    assert_int_equal(RELEASER(wait, 52, {2, 51, false}), 2);
    assert_int_equal(RELEASER(wait, 52, {2, 50, false}, {3, 51, false}), 0);
    assert_int_equal(RELEASER(wait, 52, {2, 20, false}), 0);
}

TEST(a_writer_is_woken_by_the_last_reader_to_leave)
{
    struct wait wait = watched();
    wait.futex.caller = CALLER_RWLOCK_WRITE;
    assert_int_equal(RELEASER(wait, 52, {2, 45, true}, {3, 51, true}), 3);
}

TEST(each_waiter_in_a_convoy_is_woken_by_the_one_before)
{
    struct releases releases = {0};
    struct wait wait = watched();
    wait.has_fellows = true;
    add_writes(&releases, (struct write[]){{2, 50, true}, {3, 52, true}, {0}});
    assert_int_equal(judge(&releases, wait, 51), 2);
    assert_int_equal(judge(&releases, wait, 53), 3);
    releases_free(&releases);
}

/* --- Throttling, with a folder that plays the root of cgroup v2. --- */

static void put(const char *folder, const char *name, const char *text)
{
    char *path = must_format("%s/%s", folder, name);
    FILE *file = text ? fopen(path, "we") : NULL;
    assert_true(file ? fputs(text, file) >= 0 && fclose(file) == 0 : unlink(path) == 0);
    free(path);
}

TEST(only_a_wait_that_the_counter_rose_during_is_throttled)
{
    char folder[] = "/tmp/rearview-cgroup-XXXXXX";
    assert_non_null(mkdtemp(folder));
    char *mounts = must_format("%s/mounts", folder);
    char *line = must_format("none %s cgroup2 rw 0 0\n", folder);
    put(folder, "mounts", line);
    put(folder, "cpu.max", "10000 100000\n");
    put(folder, "cpu.stat", "usage_usec 5\nthrottled_usec 7000\n");
    struct throttling *throttling = throttling_new(CLOCK_MONOTONIC, mounts);
    throttling_notice(throttling, getpid(), getpid(), now(), now());

    struct range wait = {.start_ns = now()};
    throttling_poll(throttling);
    usleep(5000);
    put(folder, "cpu.stat", "usage_usec 9\nthrottled_usec 10000\n");
    wait.end_ns = now();
    const char *cgroup = NULL;
    assert_int_equal(throttling_during(throttling, getpid(), wait, &cgroup), 3 * MS);
    assert_string_equal(cgroup, "/");

    wait.start_ns = now();
    throttling_poll(throttling);
    usleep(3000);
    wait.end_ns = now();
    assert_int_equal(throttling_during(throttling, getpid(), wait, &cgroup), 0);

    throttling_free(throttling);
    put(folder, "mounts", NULL);
    put(folder, "cpu.max", NULL);
    put(folder, "cpu.stat", NULL);
    rmdir(folder);
    free(mounts);
    free(line);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_timeout_counts_from_the_start_of_the_wait),
        cmocka_unit_test(the_epoll_sets_of_a_process_with_many_descriptors_are_not_listed),
        cmocka_unit_test(random_calls_over_random_memory_name_no_owner),
        cmocka_unit_test(a_lone_waiter_is_woken_by_the_first_release),
        cmocka_unit_test(nobody_ends_a_wait_that_timed_out),
        cmocka_unit_test(a_write_of_unknown_purpose_counts_only_if_it_is_the_only_one),
        cmocka_unit_test(a_writer_is_woken_by_the_last_reader_to_leave),
        cmocka_unit_test(each_waiter_in_a_convoy_is_woken_by_the_one_before),
        cmocka_unit_test(only_a_wait_that_the_counter_rose_during_is_throttled),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    survey_free(&survey);
    return failures;
}
