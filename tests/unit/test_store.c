#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/timeline.h"
#include "recording.h"
#include "unit.h"

enum { SAMPLES = 20000, DEEPEST = 12 };

/* The sample at each millisecond depends on nothing else, so that it can be made again. */
static struct event sample_at(uint64_t ms, char stack[DEEPEST + 1])
{
    static const char letters[] = "abcdefz?";
    uint64_t seed = ms;
    size_t depth = 2 + random_below(&seed, DEEPEST - 1);
    for (size_t i = 0; i < depth; i++)
        stack[i] = letters[random_below(&seed, sizeof letters - 1)];
    stack[0] = ms % 7 ? 'm' : '~';
    stack[depth] = '\0';
    struct event event = {.type = EVENT_SAMPLE, .sample.name = ms % 3 ? "cycles" : "cpu-clock"};
    event.time_ns = AT(ms) + random_below(&seed, MILLISECOND);
    event.tid = 1 + (pid_t)random_below(&seed, 5);
    event.cpu = (uint32_t)random_below(&seed, MAX_CPUS);
    event.sample.weight = random_next(&seed) >> ms % 64;
    event.sample.cpu_ns = random_below(&seed, SECOND);
    return event;
}

static void add_samples(struct script *script, uint64_t from_ms, uint64_t to_ms)
{
    char stack[DEEPEST + 1];
    for (uint64_t ms = from_ms; ms < to_ms; ms++)
        script_add(script, sample_at(ms, stack), stack);
}

/* Checks that the file has every sample from the start that it claims up to `to_ms`, unchanged. */
static struct input *read_samples(struct buffer file, uint64_t to_ms)
{
    struct input *input = input_of(&file);
    struct event_list events = {0};
    struct error err;
    assert_int_equal(input_read(input, event_list_sink(&events), &err), 0);
    char stack[DEEPEST + 1];
    uint64_t ms = 0;
    while (sample_at(ms, stack).time_ns < input->info.start_ns)
        ms++;
    vec_each (event, &events) {
        if (event->time_ns < input->info.start_ns)
            continue;
        struct event expected = sample_at(ms++, stack);
        assert_int_equal(event->type, expected.type);
        assert_int_equal(event->time_ns, expected.time_ns);
        assert_int_equal(event->pid, TEST_PID);
        assert_int_equal(event->tid, expected.tid);
        assert_int_equal(event->cpu, expected.cpu);
        assert_int_equal(event->sample.weight, expected.sample.weight);
        assert_int_equal(event->sample.cpu_ns, expected.sample.cpu_ns);
        assert_string_equal(event->sample.name, expected.sample.name);
        assert_owned_equal(stack_letters(input->catalog, event->stack), stack);
    }
    assert_int_equal(ms, to_ms);
    assert_int_equal(input->warnings.count, 0);
    vec_free(&events);
    vec_free(&file);
    return input;
}

TEST(snapshots_give_back_every_event_and_recording_goes_on)
{
    struct script script = script_new(30 * SECOND, 64 * MIB);
    add_samples(&script, 0, 5000);
    input_close(read_samples(script_save(&script, 5000), 5000));
    add_samples(&script, 5000, SAMPLES);
    struct input *input = read_samples(script_save(&script, SAMPLES), SAMPLES);
    assert_int_equal(input->info.start_ns, AT(0));
    assert_int_equal(input->info.end_ns, AT(SAMPLES));
    assert_null(input->info.dropped_by);
    assert_string_equal(input->info.target, "program --flag");
    assert_int_equal(input->info.outcome_code, 11);
    input_close(input);
    script_free(&script);
}

TEST(a_snapshot_has_just_the_samples_up_to_the_end_that_it_gives)
{
    struct script script = script_new(30 * SECOND, 64 * MIB);
    struct event sample = {.type = EVENT_SAMPLE, .tid = 1, .sample.name = "cycles"};
    /* The first is ahead of the snapshot, and the second is reported after it. */
    sample.time_ns = AT(12);
    script_add(&script, sample, "m");
    struct snapshot *early = store_snapshot(
        script.store,
        &(struct recording_info){.began_ns = AT(0), .start_ns = AT(0), .end_ns = AT(10)});
    assert_int_equal(snapshot_info(early)->end_ns, AT(12));
    snapshot_free(early);
    sample.time_ns = AT(11);
    script_add(&script, sample, "m");

    struct buffer file = script_save(&script, 20);
    struct input *input = input_of(&file);
    struct event_list events = {0};
    assert_int_equal(input_read(input, event_list_sink(&events), &(struct error){0}), 0);
    assert_int_equal(vec_last(&events)->type, EVENT_SAMPLE);
    assert_int_equal(vec_last(&events)->time_ns, AT(12) + 1);
    vec_free(&events);
    vec_free(&file);
    input_close(input);
    script_free(&script);
}

TEST(a_stall_that_outlasts_the_memory_limit_keeps_its_start_and_its_length)
{
    struct script script = script_new(100 * SECOND, 64 * KIB);
    struct recording_info info = {.began_ns = AT(0), .start_ns = AT(0), .end_ns = AT(499)};
    struct event trigger = {.type = EVENT_TRIGGER,
                            .pid = TEST_PID,
                            .tid = 1,
                            .time_ns = AT(20),
                            .trigger = {.name = "f", .kind = "slow", .lead_ns = 10 * MILLISECOND}};
    store_add(script.store, RV_STREAM_MARKS, &trigger);
    add_samples(&script, 0, 499);
    struct snapshot *early = store_snapshot(script.store, &info);
    add_samples(&script, 499, SAMPLES);
    trigger.type = EVENT_TRIGGER_END;
    trigger.time_ns = info.end_ns = AT(SAMPLES);
    store_add(script.store, RV_STREAM_MARKS, &trigger);
    struct snapshot *whole = store_snapshot_again(script.store, &info, early);
    snapshot_free(early);
    int fd = memfd_create("whole", MFD_CLOEXEC);
    assert_int_equal(snapshot_write(whole, fd), 0);
    assert_true(snapshot_size(whole) <= 128 * KIB);
    snapshot_free(whole);

    struct buffer file = file_contents(fd);
    struct input *input = input_of(&file);
    struct event_list events = {0};
    struct error err;
    assert_int_equal(
        timeline_read(input, RANGE_ALL, TIMELINE_BY_START, event_list_sink(&events), &err), 0);
    uint64_t length_ns = 0, gaps = 0;
    vec_each (event, &events) {
        length_ns += event->type == EVENT_TRIGGER && !event->open_start ? event->dur_ns : 0;
        gaps += event->type == EVENT_LOSS && strstr(event->loss.reason, "missing");
    }
    assert_int_equal(length_ns, AT(SAMPLES) - AT(10));
    assert_int_equal(gaps, 1);
    vec_free(&events);
    vec_free(&file);
    input_close(input);
    script_free(&script);
}

TEST(a_stream_keeps_what_the_window_drops)
{
    struct script script = script_new(SECOND, 64 * MIB);
    struct recording_info info = {.began_ns = AT(0), .start_ns = AT(0)};
    int fd = memfd_create("stream", MFD_CLOEXEC);
    store_stream_to(script.store, fd, &info);
    add_samples(&script, 0, SAMPLES);
    info.end_ns = AT(SAMPLES);
    store_stream_finish(script.store, &info);
    assert_int_equal(store_stream_error(script.store), 0);
    struct input *input = read_samples(file_contents(fd), SAMPLES);
    assert_int_equal(input->info.start_ns, AT(0));
    input_close(input);
    script_free(&script);
}

TEST(a_stream_reports_a_full_disk)
{
    struct script script = script_new(SECOND, 64 * MIB);
    struct recording_info info = {.start_ns = AT(0), .end_ns = AT(1)};
    int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
    store_stream_to(script.store, fd, &info);
    store_stream_finish(script.store, &info);
    assert_int_equal(store_stream_error(script.store), ENOSPC);
    script_free(&script);
    close(fd);
}

TEST(the_time_limit_keeps_exactly_the_last_seconds)
{
    struct script script = script_new(2 * SECOND, 64 * MIB);
    add_samples(&script, 0, SAMPLES);
    struct buffer file = script_save(&script, SAMPLES);
    struct input *input = read_samples(file, SAMPLES);
    assert_int_equal(input->info.start_ns, AT(SAMPLES - 2000));
    assert_string_equal(input->info.dropped_by, "last");
    input_close(input);
    script_free(&script);
}

TEST(the_memory_limit_keeps_the_newest_that_fit)
{
    struct script script = script_new(30 * SECOND, 128 * KIB);
    add_samples(&script, 0, SAMPLES);
    struct buffer file = script_save(&script, SAMPLES);
    assert_in_range(file.count, 64 * KIB, 128 * KIB);
    struct input *input = read_samples(file, SAMPLES);
    assert_in_range(input->info.start_ns, AT(1), AT(SAMPLES - 1000));
    assert_string_equal(input->info.dropped_by, "memory");
    input_close(input);
    script_free(&script);
}

TEST(a_thread_blocked_long_ago_keeps_its_name_and_stack)
{
    struct script script = script_new(SECOND, 64 * MIB);
    script_thread(&script, 0, 1, "old name");
    script_thread(&script, 0, 2, "ended");
    script_state(&script, 1, 1, THREAD_BLOCKED, NULL);
    script_state(&script, 1, 2, THREAD_BLOCKED, "mx");
    script_add(&script, (struct event){.type = EVENT_WAIT_STACK, .time_ns = AT(200), .tid = 1},
               "~pw");
    script_thread(&script, 400, 1, "sleeper");
    script_state(&script, 600, 2, THREAD_GONE, NULL);
    for (uint64_t ms = 1000; ms < 60000; ms += 100)
        script_advance(&script, AT(ms));
    struct buffer file = script_save(&script, 60000);
    struct input *input = input_of(&file);
    assert_owned_equal(timeline_text(input, RANGE_ALL), "..59000-60000.. sleeper blocked ~pw\n");
    input_close(input);
    vec_free(&file);
    script_free(&script);
}

TEST(the_deepest_stack_survives)
{
    char *stack = memset(must_calloc(MAX_STACK_DEPTH + 2, 1), 'r', MAX_STACK_DEPTH + 1);
    stack[0] = '~';
    struct script script = script_new(SECOND, 64 * MIB);
    script_thread(&script, 0, 1, "deep");
    script_sample(&script, 1, 1, stack);
    struct buffer file = script_save(&script, 2);
    struct input *input = input_of(&file);
    char *expected = must_format("1 deep sample %s\n", stack);
    assert_owned_equal(timeline_text(input, RANGE_ALL), expected);
    free(expected);
    free(stack);
    input_close(input);
    vec_free(&file);
    script_free(&script);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(snapshots_give_back_every_event_and_recording_goes_on),
        cmocka_unit_test(a_snapshot_has_just_the_samples_up_to_the_end_that_it_gives),
        cmocka_unit_test(a_stall_that_outlasts_the_memory_limit_keeps_its_start_and_its_length),
        cmocka_unit_test(a_stream_keeps_what_the_window_drops),
        cmocka_unit_test(a_stream_reports_a_full_disk),
        cmocka_unit_test(the_time_limit_keeps_exactly_the_last_seconds),
        cmocka_unit_test(the_memory_limit_keeps_the_newest_that_fit),
        cmocka_unit_test(a_thread_blocked_long_ago_keeps_its_name_and_stack),
        cmocka_unit_test(the_deepest_stack_survives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
