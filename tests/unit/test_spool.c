#include "analysis/spool.h"

#include "unit.h"

/* More than a spool keeps in memory, as the test of the scratch folder shows. */
enum { EVENTS = 100003 };

static void check_next(void *context, const struct event *event)
{
    uint64_t *place = context;
    *place += *place % 1000 == 1;
    assert_int_equal(event->time_ns, *place);
    assert_int_equal(event->type, *place % 1000 ? EVENT_SAMPLE : EVENT_STATE);
    ++*place;
}

/* Of each thousand, the first two only keep a place. */
static void fill(struct spool *spool)
{
    for (uint64_t place = 0; place < EVENTS; place++) {
        struct event event = {.type = place % 1000 < 2 ? 0 : EVENT_SAMPLE, .time_ns = place};
        assert_int_equal(spool_append(spool, &event), place);
    }
}

TEST(places_are_filled_in_the_file_and_in_memory)
{
    struct spool *spool = spool_new();
    fill(spool);
    for (uint64_t place = 0; place < EVENTS; place += 1000)
        spool_replace(spool, place, &(struct event){.type = EVENT_STATE, .time_ns = place});
    uint64_t next = 0;
    struct error err;
    assert_int_equal(
        spool_replay(spool, (struct sink){.accept = check_next, .context = &next}, &err), 0);
    assert_int_equal(next, EVENTS);
    spool_free(spool);
}

TEST(a_scratch_folder_that_cannot_be_used_is_named)
{
    setenv("TMPDIR", "/dev/null/folder", 1);
    struct spool *spool = spool_new();
    fill(spool);
    unsetenv("TMPDIR");
    uint64_t next = 0;
    struct error err;
    assert_int_equal(
        spool_replay(spool, (struct sink){.accept = check_next, .context = &next}, &err), -1);
    assert_non_null(strstr(err.text, "/dev/null/folder"));
    spool_free(spool);
}

TEST(a_few_events_with_large_details_go_to_the_file_too)
{
    static const struct branch branches[MAX_BRANCHES];
    setenv("TMPDIR", "/dev/null/folder", 1);
    struct spool *spool = spool_new();
    for (int i = 0; i < 100; i++)
        spool_append(spool, &(struct event){.type = EVENT_SAMPLE,
                                            .sample.branches = branches,
                                            .sample.branch_count = MAX_BRANCHES});
    unsetenv("TMPDIR");
    struct error err;
    assert_int_equal(spool_replay(spool, (struct sink){0}, &err), -1);
    spool_free(spool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places_are_filled_in_the_file_and_in_memory),
        cmocka_unit_test(a_scratch_folder_that_cannot_be_used_is_named),
        cmocka_unit_test(a_few_events_with_large_details_go_to_the_file_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
