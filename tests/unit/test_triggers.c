/* Triggers decide from reported spans alone, so these tests need no target and no clock. */
#include <stdio.h>

#include "base/units.h"
#include "base/vec.h"
#include "trigger/pending.h"
#include "trigger/triggers.h"
#include "unit.h"

#define MS MILLISECOND

struct rig {
    struct trigger_list list;
    struct triggers *triggers;
    struct pending pending;
    uint64_t after_ns;
    struct usual usual; /* Of the last trigger that fired. */
    bool open_start;
    char log[1024]; /* All that came out since it was last checked, with times in ms. */
};

static void take_note(void *context, const char *text)
{
    struct rig *rig = context;
    size_t used = strlen(rig->log);
    snprintf(rig->log + used, sizeof rig->log - used, "%s%s", used ? "; " : "", text);
}

static void take_event(void *context, const struct event *event)
{
    struct rig *rig = context;
    char *line =
        event->type == EVENT_TRIGGER_END
            ? must_format("%d ends at %g", event->tid, (double)event->time_ns / MS)
            : must_format("%s %s in %d from %g fires at %g", event->trigger.kind,
                          event->trigger.name, event->tid,
                          (double)trigger_span(event).start_ns / MS, (double)event->time_ns / MS);
    take_note(rig, line);
    free(line);
    if (event->type == EVENT_TRIGGER) {
        rig->usual = trigger_usual(event);
        rig->open_start = event->open_start;
        struct labels labels = trigger_labels(event);
        for (uint32_t i = 0; i < labels.count; i++)
            take_note(rig, labels.items[i].kind == ARG_TEXT ? labels.items[i].text
                                                            : labels.items[i].name);
    }
    pending_add(&rig->pending, event, rig->after_ns);
}

#define assert_log(rig, expected)                  \
    do {                                           \
        assert_string_equal((rig)->log, expected); \
        (rig)->log[0] = '\0';                      \
    } while (0)

static int add(struct trigger_list *list, const char *option, const char *value, struct error *err)
{
    size_t i = 0;
    while (strcmp(trigger_types[i]->option, option) != 0)
        assert_true(++i < trigger_type_count);
    return trigger_list_add(list, trigger_types[i], value, err);
}

static void open_rig(struct rig *rig, const char *option, const char *value)
{
    *rig = (struct rig){0};
    assert_int_equal(add(&rig->list, option, value, &(struct error){0}), 0);
    rig->triggers = triggers_new(&rig->list, (struct sink){take_event, rig},
                                 (struct note_sink){take_note, rig});
    triggers_set_sampling_period(rig->triggers, SECOND / 999);
}

static void close_rig(struct rig *rig)
{
    triggers_free(rig->triggers);
    trigger_list_free(&rig->list);
    pending_clear(&rig->pending);
}

static void enter(struct rig *rig, pid_t tid, enum thread_state state, uint64_t time_ms)
{
    struct event event = {
        .type = EVENT_STATE, .pid = 1, .tid = tid, .time_ns = time_ms * MS, .state.state = state};
    triggers_observe(rig->triggers, &event);
}

static void report(struct rig *rig, pid_t tid, uint64_t start_ms, uint64_t end_ms)
{
    struct span span = span_begin(rig->triggers, 0, 1, tid, start_ms * MS);
    span_end(&span, end_ms * MS);
}

static void a_span_fires_only_if_it_reaches_its_limit(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-slow", "zone:draw=20ms");
    for (uint64_t start_ms = 100; start_ms < 1000; start_ms += 19)
        report(&rig, 7, start_ms, start_ms + 19);
    assert_log(&rig, "");
    report(&rig, 7, 2000, 2020);
    assert_log(&rig, "slow draw in 7 from 2000 fires at 2020; 7 ends at 2020");
    close_rig(&rig);
}

static void an_open_span_fires_once_and_is_dated_at_its_limit(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-slow", "work=20ms");
    struct span span = span_begin(rig.triggers, 0, 1, 7, 100 * MS);
    span_extend(&span, 120 * MS - 1, NULL);
    assert_log(&rig, "");
    span_extend(&span, 150 * MS, NULL);
    span_extend(&span, 160 * MS, NULL);
    assert_log(&rig, "slow work in 7 from 100 fires at 120");
    span_end(&span, 170 * MS);
    span_end(&span, 900 * MS);
    assert_log(&rig, "7 ends at 170");
    close_rig(&rig);
}

static void a_span_whose_end_is_reported_after_a_later_tick_is_counted(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-slow", "a..b=20ms");
    struct span span = span_begin(rig.triggers, 0, 1, 7, 100 * MS);
    span_extend(&span, 103 * MS, NULL);
    span_end(&span, 102 * MS);
    struct usual usual = triggers_status(rig.triggers, 0).usual;
    assert_int_equal(usual.count, 1);
    assert_int_equal(usual.longest_ns, 2 * MS);
    close_rig(&rig);
}

static void a_cut_proves_nothing_and_never_ends_before_the_firing(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-slow", "work=20ms");
    struct span span = span_begin(rig.triggers, 0, 1, 7, 100 * MS);
    span_cut(&span, 500 * MS);
    assert_false(span_is_open(&span));
    assert_log(&rig, "");
    span = span_begin(rig.triggers, 0, 1, 7, 600 * MS);
    span_extend(&span, 630 * MS, NULL);
    span_cut(&span, 610 * MS);
    assert_log(&rig, "slow work in 7 from 600 fires at 620; 7 ends at 620");
    close_rig(&rig);
}

static void only_the_sure_part_of_a_sampled_span_counts(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-slow", "work=20ms");
    struct span span = span_begin_sampled(rig.triggers, 0, 1, 7, 100 * MS, 100 * MS);
    span.sure_ns = 500 * MS;
    span_extend(&span, 519 * MS, NULL);
    assert_log(&rig, "");
    /* The start may be early by 10 ms and half the limit, and no more. */
    span_extend(&span, 520 * MS, NULL);
    assert_log(&rig, "slow work in 7 from 480 fires at 500");
    close_rig(&rig);
}

static void an_exact_source_silences_the_sampler(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-slow", "work=20ms");
    struct span sampled = span_begin_sampled(rig.triggers, 0, 1, 7, 100 * MS, 100 * MS);
    assert_true(triggers_takes_samples(rig.triggers, 0));
    report(&rig, 7, 101, 140);
    span_end(&sampled, 140 * MS);
    assert_log(&rig, "slow work in 7 from 101 fires at 121; 7 ends at 140");
    close_rig(&rig);
}

static void samples_cannot_time_less_than_their_period(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-slow", "work=1ms");
    assert_true(triggers_takes_samples(rig.triggers, 0));
    triggers_set_sampling_period(rig.triggers, 2 * MS);
    struct span sampled = span_begin_sampled(rig.triggers, 0, 1, 7, 100 * MS, 100 * MS);
    span_end(&sampled, 140 * MS);
    assert_log(&rig, "");
    close_rig(&rig);
}

static void an_entry_fires_and_ends_at_once(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-call", "abort");
    struct span span = span_begin_sampled(rig.triggers, 0, 1, 7, 100 * MS, 100 * MS);
    span_hit(&span, NULL, (struct args){0});
    assert_log(&rig, "call abort in 7 from 100 fires at 100; 7 ends at 100");
    assert_owned_equal(pending_headline(&rig.pending, &rig.list), "abort was called in thread 7");
    close_rig(&rig);
}

static void a_thread_is_busy_through_preemption_until_it_sleeps_or_ends(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-busy", "50ms");
    triggers_start(rig.triggers, 1 * MS);
    enter(&rig, 7, THREAD_RUNNING, 100);
    enter(&rig, 8, THREAD_RUNNING, 100);
    enter(&rig, 7, THREAD_PREEMPTED, 120);
    enter(&rig, 8, THREAD_BLOCKED, 130);
    enter(&rig, 8, THREAD_RUNNING, 131);
    enter(&rig, 7, THREAD_RUNNING, 140);
    triggers_tick(rig.triggers, 154 * MS);
    assert_log(&rig, "busy busy in 7 from 100 fires at 150");
    enter(&rig, 7, THREAD_BLOCKED, 160);
    enter(&rig, 8, THREAD_GONE, 190);
    triggers_tick(rig.triggers, 900 * MS);
    assert_log(&rig, "7 ends at 160; busy busy in 8 from 131 fires at 181; 8 ends at 190");
    close_rig(&rig);
}

static void time_before_the_start_is_not_busy(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-busy", "50ms");
    enter(&rig, 7, THREAD_RUNNING, 100);
    enter(&rig, 8, THREAD_RUNNING, 100);
    enter(&rig, 8, THREAD_BLOCKED, 300);
    triggers_tick(rig.triggers, 300 * MS);
    triggers_start(rig.triggers, 400 * MS);
    enter(&rig, 9, THREAD_RUNNING, 350);
    enter(&rig, 9, THREAD_BLOCKED, 440);
    triggers_tick(rig.triggers, 449 * MS);
    assert_log(&rig, "");
    triggers_tick(rig.triggers, 450 * MS);
    assert_log(&rig, "busy busy in 7 from 400 fires at 450");
    close_rig(&rig);
}

static void runs_that_a_late_poll_has_joined_are_not_busy(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-busy", "50ms");
    triggers_start(rig.triggers, 1 * MS);
    enter(&rig, 7, THREAD_RUNNING, 100);
    triggers_doubt_waits(rig.triggers, 7, (struct range){110 * MS, 400 * MS});
    enter(&rig, 7, THREAD_BLOCKED, 200);
    enter(&rig, 7, THREAD_RUNNING, 310);
    triggers_tick(rig.triggers, 449 * MS);
    assert_log(&rig, "");
    triggers_tick(rig.triggers, 450 * MS);
    assert_log(&rig, "busy busy in 7 from 400 fires at 450");
    assert_true(rig.open_start);
    close_rig(&rig);
}

static void a_recording_with_no_frames_gets_a_note(void **state)
{
    (void)state;
    for (int frames = 0; frames < 2; frames++) {
        struct rig rig;
        open_rig(&rig, "on-frame", "30ms");
        triggers_start(rig.triggers, 1 * MS);
        if (frames)
            report(&rig, 7, 100, 116);
        close_rig(&rig);
        assert_int_equal(strstr(rig.log, "no frame was seen") != NULL, !frames);
    }
}

static void a_snapshot_waits_for_every_open_span_and_then_for_after(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-slow", "work=20ms");
    rig.after_ns = 10 * MS;
    struct span other = span_begin(rig.triggers, 0, 1, 8, 110 * MS);
    report(&rig, 7, 100, 130);
    assert_false(pending_is_due(&rig.pending, 139 * MS));
    assert_true(pending_is_due(&rig.pending, 140 * MS));
    span_extend(&other, 135 * MS, NULL);
    assert_false(pending_is_due(&rig.pending, 200 * MS));
    assert_int_equal(pending_severity_ns(&rig.pending, 200 * MS), 90 * MS);
    span_end(&other, 210 * MS);
    assert_true(pending_is_due(&rig.pending, 210 * MS));
    assert_int_equal(pending_severity_ns(&rig.pending, 900 * MS), 100 * MS);
    assert_owned_equal(pending_headline(&rig.pending, &rig.list),
                       "work ran past 20 ms in thread 7, and 1 more trigger followed");
    close_rig(&rig);
}

static void a_snapshot_does_not_wait_for_ever(void **state)
{
    (void)state;
    struct rig rig;
    open_rig(&rig, "on-slow", "work=20ms");
    struct span span = span_begin(rig.triggers, 0, 1, 7, 100 * MS);
    span_extend(&span, 125 * MS, NULL);
    assert_false(pending_is_due(&rig.pending, 3119 * MS));
    assert_true(pending_is_due(&rig.pending, 3120 * MS));
    close_rig(&rig);
}

TEST(a_percentile_fires_after_its_warm_up_and_tells_what_is_usual)
{
    struct rig rig;
    open_rig(&rig, "on-slow", "zone:draw=p95");
    for (uint64_t i = 1; i <= 100; i++)
        report(&rig, 7, 1000 * i, 1000 * i + i);
    report(&rig, 7, 200000, 200094);
    assert_log(&rig, "");
    report(&rig, 7, 300000, 300099);
    assert_non_null(strstr(rig.log, "slow draw in 7 from 300000 fires at 30009"));
    assert_int_equal(rig.usual.count, 101);
    assert_in_range(rig.usual.p50_ns, 50 * MS, 52 * MS);
    assert_in_range(rig.usual.p99_ns, 97 * MS, 100 * MS);
    assert_int_equal(rig.usual.buckets[10], 1); /* From 0.512 to 1.024 ms. */
    close_rig(&rig);
}

TEST(a_trigger_that_did_not_fire_says_what_it_saw)
{
    const char *const cases[][2] = {
        {"zone:draw=1s",
         "--on-slow zone:draw did not fire: it saw 2 calls, and the longest took 7 ms"},
        {"a..b=p99.9", "--on-slow a..b did not fire: it saw 2 spans, and the longest took 7 ms; "
                       "p99.9 needs 1,000 to warm up"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig rig;
        open_rig(&rig, "on-slow", cases[i][0]);
        triggers_start(rig.triggers, 1 * MS);
        report(&rig, 7, 100, 107);
        report(&rig, 7, 200, 203);
        close_rig(&rig);
        assert_log(&rig, cases[i][1]);
    }
}

static void name_process(struct rig *rig, const char *name, uint64_t time_ms)
{
    triggers_observe(rig->triggers, &(struct event){.type = EVENT_THREAD,
                                                    .pid = 1,
                                                    .tid = 1,
                                                    .time_ns = time_ms * MS,
                                                    .rename = {name, name}});
}

TEST(what_is_usual_leaves_out_other_programs)
{
    struct rig rig;
    open_rig(&rig, "on-slow", "zone:draw=50ms");
    name_process(&rig, "server", 1);
    report(&rig, 7, 100, 130);
    for (uint64_t start_ms = 200; start_ms < 210; start_ms++) {
        struct span other = span_begin(rig.triggers, 0, 2, 2, start_ms * MS);
        span_end(&other, (start_ms + 1) * MS);
    }
    report(&rig, 7, 300, 400);
    assert_int_equal(rig.usual.count, 1);
    assert_in_range(rig.usual.p50_ns, 29 * MS, 31 * MS);
    close_rig(&rig);
}

TEST(a_span_that_is_reported_after_its_process_ended_knows_what_is_usual)
{
    struct rig rig;
    open_rig(&rig, "on-slow", "zone:draw=50ms");
    name_process(&rig, "server", 1);
    report(&rig, 7, 100, 130);
    triggers_observe(rig.triggers, &(struct event){.type = EVENT_STATE,
                                                   .pid = 1,
                                                   .tid = 1,
                                                   .time_ns = 401 * MS,
                                                   .state.state = THREAD_GONE});
    report(&rig, 7, 300, 400);
    assert_int_equal(rig.usual.count, 1);
    close_rig(&rig);
}

TEST(start_up_is_not_busy_unless_it_hangs_or_is_all_that_there_is)
{
    enum { SERVES, HANGS, EXITS };
    const char *const logs[] = {"busy busy in 1 from 900 fires at 950",
                                "busy busy in 1 from 301 fires at 351",
                                "busy busy in 1 from 10 fires at 60; 1 ends at 300"};
    for (int then = SERVES; then <= EXITS; then++) {
        struct rig rig;
        open_rig(&rig, "on-busy", "50ms");
        triggers_start(rig.triggers, 1 * MS);
        name_process(&rig, "server", 10);
        enter(&rig, 1, THREAD_RUNNING, 10);
        enter(&rig, 1, THREAD_BLOCKED, 300);
        enter(&rig, 1, THREAD_RUNNING, 301);
        triggers_tick(rig.triggers, 400 * MS);
        assert_log(&rig, "");
        if (then != HANGS)
            enter(&rig, 1, then == SERVES ? THREAD_BLOCKED : THREAD_GONE, 400);
        if (then == SERVES)
            enter(&rig, 1, THREAD_RUNNING, 900);
        triggers_tick(rig.triggers, then == HANGS ? 11 * SECOND : SECOND);
        assert_log(&rig, logs[then]);
        close_rig(&rig);
    }
}

TEST(a_call_in_a_threads_first_stack_began_earlier)
{
    struct rig rig;
    open_rig(&rig, "on-slow", "work=20ms");
    triggers_observe(rig.triggers, &(struct event){.type = EVENT_SAMPLE,
                                                   .tid = 7,
                                                   .time_ns = 100 * MS,
                                                   .raw_stack = &(struct raw_stack){0}});
    for (uint64_t start_ms = 100; start_ms <= 200; start_ms += 100) {
        struct span span = span_begin_sampled(rig.triggers, 0, 1, 7, start_ms * MS, start_ms * MS);
        span_end(&span, (start_ms + 30) * MS);
        assert_int_equal(rig.open_start, start_ms == 100);
    }
    close_rig(&rig);
}

static size_t read_query(void *context, pid_t tid, uint64_t address, void *bytes, size_t size)
{
    (void)context, (void)tid, (void)address;
    return (size_t)snprintf(bytes, size, "SELECT 1") + 1;
}

static char *read_no_title(void *context, pid_t pid)
{
    (void)context, (void)pid;
    return NULL;
}

static uint64_t read_time(void *context)
{
    return *(uint64_t *)context;
}

TEST(a_string_is_kept_only_if_its_span_outlasted_the_read)
{
    for (uint64_t read_ms = 129; read_ms <= 131; read_ms += 2) {
        struct rig rig;
        open_rig(&rig, "on-slow", "a..b=20ms");
        uint64_t read_ns = read_ms * MS;
        triggers_set_reader(rig.triggers,
                            (struct target_reader){read_query, read_no_title, read_time, &read_ns});
        struct span span = span_begin(rig.triggers, 0, 1, 7, 100 * MS);
        span_add_label(&span, (struct span_label){.arg.name = "id"});
        span_add_label(&span, (struct span_label){.arg.name = "sql", .is_string = true});
        span_extend(&span, 125 * MS, NULL);
        span_end(&span, 130 * MS);
        assert_log(&rig, read_ms < 130
                             ? "slow a..b in 7 from 100 fires at 120; id; SELECT 1; 7 ends at 130"
                             : "slow a..b in 7 from 100 fires at 120; id; 7 ends at 130");
        close_rig(&rig);
    }
}

TEST(two_dots_make_a_span_unless_they_are_part_of_a_name)
{
    const char *const cases[][3] = {
        {"usdt:pg:query__start..query__done=1s", "usdt:pg:query__done", "query"},
        {"usdt:app:enter..libc:write=1s", "libc:write", "usdt:app:enter..libc:write"},
        {"app+0x10..app+0x20=1s", "app+0x20", "app+0x10..app+0x20"},
        {"log(char const*, ...)=1s", "", "log(char const*, ...)"},
        {"main.glob..func1=1s", "", "main.glob..func1"},
        {"zone:1..9=1s", "", "1..9"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trigger_list list = {0};
        assert_int_equal(add(&list, "on-slow", cases[i][0], &(struct error){0}), 0);
        assert_string_equal(list.items[0].end ?: "", cases[i][1]);
        assert_string_equal(trigger_shown_name(list.items), cases[i][2]);
        trigger_list_free(&list);
    }
}

static void values_are_parsed_by_their_subject(void **state)
{
    (void)state;
    struct trigger_list list = {0};
    struct error err;
    assert_int_equal(add(&list, "on-slow", "zone::operator==2ms", &err), 0);
    assert_string_equal(trigger_zone_name(&list.items[0]), "zone::operator=");
    assert_int_equal(list.items[0].limit_ns, 2 * MS);
    assert_int_equal(add(&list, "on-busy", "1s", &err), 0);
    assert_int_equal(add(&list, "on-busy", "2s", &err), 0);
    assert_int_equal(list.count, 2);
    assert_int_equal(list.items[1].limit_ns, 2 * SECOND);

    const char *const refused[][3] = {
        {"on-slow", "work", "takes a function and a duration"},
        {"on-slow", "=5ms", "takes a function and a duration"},
        {"on-slow", "libc:=5ms", "needs a function's name, not 'libc:'"},
        {"on-slow", "work=soon", "--on-slow: "},
        {"on-stall", "p100", "a percentile from p1 to p99.9999"},
        {"on-stall", "pnan", "a percentile"},
        {"on-slow", "usdt:app:start=1s", "needs two"},
        {"on-slow", "a..=1s", "needs a function's name"},
        {"on-call", "usdt:app", "usdt:PROVIDER:NAME"},
        {"on-call", "a..b", "takes one point"},
        {"on-frame", "0ms", "--on-frame must be more than zero"},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_int_equal(add(&list, refused[i][0], refused[i][1], &err), -1);
        assert_non_null(strstr(err.text, refused[i][2]));
    }
    while (add(&list, "on-call", "f", &err) == 0)
        continue;
    assert_int_equal(list.count, MAX_TRIGGERS);
    assert_string_equal(err.text, "there can be at most 8 triggers");
    trigger_list_free(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_span_fires_only_if_it_reaches_its_limit),
        cmocka_unit_test(an_open_span_fires_once_and_is_dated_at_its_limit),
        cmocka_unit_test(a_span_whose_end_is_reported_after_a_later_tick_is_counted),
        cmocka_unit_test(a_cut_proves_nothing_and_never_ends_before_the_firing),
        cmocka_unit_test(only_the_sure_part_of_a_sampled_span_counts),
        cmocka_unit_test(an_exact_source_silences_the_sampler),
        cmocka_unit_test(samples_cannot_time_less_than_their_period),
        cmocka_unit_test(an_entry_fires_and_ends_at_once),
        cmocka_unit_test(a_thread_is_busy_through_preemption_until_it_sleeps_or_ends),
        cmocka_unit_test(time_before_the_start_is_not_busy),
        cmocka_unit_test(runs_that_a_late_poll_has_joined_are_not_busy),
        cmocka_unit_test(a_recording_with_no_frames_gets_a_note),
        cmocka_unit_test(a_snapshot_waits_for_every_open_span_and_then_for_after),
        cmocka_unit_test(a_snapshot_does_not_wait_for_ever),
        cmocka_unit_test(a_percentile_fires_after_its_warm_up_and_tells_what_is_usual),
        cmocka_unit_test(what_is_usual_leaves_out_other_programs),
        cmocka_unit_test(a_span_that_is_reported_after_its_process_ended_knows_what_is_usual),
        cmocka_unit_test(a_trigger_that_did_not_fire_says_what_it_saw),
        cmocka_unit_test(start_up_is_not_busy_unless_it_hangs_or_is_all_that_there_is),
        cmocka_unit_test(a_call_in_a_threads_first_stack_began_earlier),
        cmocka_unit_test(a_string_is_kept_only_if_its_span_outlasted_the_read),
        cmocka_unit_test(two_dots_make_a_span_unless_they_are_part_of_a_name),
        cmocka_unit_test(values_are_parsed_by_their_subject),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
