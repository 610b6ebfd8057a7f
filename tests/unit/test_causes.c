/* Each test writes what happened as lines of "MS TID WHAT ...", and reads the causes of thread 1.
 */
#include "analysis/causes/causes.h"
#include "base/text.h"
#include "recording.h"
#include "unit.h"

#define END_MS 1000

/* The words of a line after the time and the thread. */
static void add_line(struct script *script, uint64_t ms, pid_t tid, char **words)
{
    struct event event = {.time_ns = AT(ms), .tid = tid};
    const char *verb = words[0];
    if (strcmp(verb, "is") == 0) {
        script_thread(script, ms, tid, words[1]);
        script_state(script, ms, tid, THREAD_RUNNING, NULL);
    } else if (strcmp(verb, "runs") == 0 || strcmp(verb, "ends") == 0) {
        script_state(script, ms, tid, *verb == 'r' ? THREAD_RUNNING : THREAD_GONE, NULL);
    } else if (strcmp(verb, "blocks") == 0) {
        script_state(script, ms, tid, THREAD_BLOCKED, NULL);
    } else if (strcmp(verb, "preempted") == 0) {
        script_state(script, ms, tid, THREAD_PREEMPTED, NULL);
    } else if (strcmp(verb, "sampled") == 0) { /* STACK MS */
        event.type = EVENT_SAMPLE;
        event.sample = (struct event_sample){"cpu-clock", .cpu_ns = atoi(words[2]) * MILLISECOND};
        script_add(script, event, words[1]);
    } else if (strcmp(verb, "waits") == 0) { /* STACK KIND [OBJECT [TIMEOUT]] */
        script_state(script, ms, tid, THREAD_BLOCKED, words[1]);
        for (char *space = words[3]; space && (space = strchr(space, '_'));)
            *space = ' ';
        event.type = EVENT_WAIT_OBJECT;
        event.object =
            (struct wait_object){"call", words[3], words[4] ? atoi(words[4]) * MILLISECOND : 0,
                                 waited_on_named(words[2])};
        script_add(script, event, NULL);
    } else if (strcmp(verb, "throttled") == 0) { /* MS, all of them just past. */
        event.type = EVENT_DELAY;
        event.dur_ns = atoi(words[1]) * MILLISECOND;
        event.delay = (struct event_delay){WAITED_ON_CPU_QUOTA, event.dur_ns, .object = "/group"};
        script_add(script, event, NULL);
    } else if (strcmp(verb, "queued") == 0) { /* MS, all of them just past. */
        event.type = EVENT_DELAY;
        event.dur_ns = atoi(words[1]) * MILLISECOND;
        event.delay = (struct event_delay){WAITED_ON_CPU, .lead_ns = event.dur_ns};
        script_add(script, event, NULL);
    } else if (strcmp(verb, "lost") == 0) {
        script_add(script,
                   (struct event){.type = EVENT_LOSS,
                                  .time_ns = AT(ms),
                                  .loss = {LOSS_OF_SCHEDULING " lost", .count = 1}},
                   NULL);
    } else { /* EVIDENCE TID [PID] */
        struct waker other = {"stranger", atoi(words[1]), words[2] ? atoi(words[2]) : 0,
                              evidence_named(verb)};
        assert_int_not_equal(other.evidence, EVIDENCE_NONE);
        event.type = evidence_ends_wait(other.evidence) ? EVENT_WAKE : EVENT_BLOCKER;
        event.wake.waker = other;
        script_add(script, event, NULL);
        if (evidence_is_kernels(other.evidence))
            script_state(script, ms, tid, THREAD_RUNNING, NULL);
    }
}

static struct buffer file_of(const char *story)
{
    struct script script = script_new(10 * SECOND, 64 * MIB);
    char *text = must_strdup(story), *lines = text;
    for (char *line; (line = strsep(&lines, ";"));) {
        char *words[8] = {0}, *place;
        for (size_t i = 0; i < 7; i++)
            words[i] = strtok_r(i ? NULL : line, " ", &place);
        if (words[2])
            add_line(&script, (uint64_t)atoi(words[0]), atoi(words[1]), words + 2);
    }
    struct buffer file = script_save(&script, END_MS);
    script_free(&script);
    free(text);
    return file;
}

static void describe(FILE *out, const struct catalog *catalog, const struct causes *causes)
{
    vec_each (cause, causes) {
        fprintf(out, "%d %s", (int)(cause->dur_ns / MILLISECOND), cause_kind_name(cause->kind));
        uint32_t chain[MAX_CHAIN];
        for (size_t i = 0, count = causes_chain(causes, cause->link, chain); i < count; i++)
            fprintf(out, " %s>", causes->links.items[chain[i]].waiter.name);
        char *stack = stack_letters(catalog, cause->stack);
        fprintf(out, " %s%s%s; ", cause->who.name ?: "nobody", cause->stack ? " " : "",
                cause->stack ? stack : "");
        free(stack);
    }
}

/* The causes of the first thread from 100 to 500 ms, and then the sentence. */
static char *causes_of(const char *story)
{
    struct buffer file = file_of(story);
    struct input *input = input_of(&file);
    struct range range = {AT(100), AT(500)};
    struct index *index =
        index_read(input, &(struct index_request){range, 1}, 1, &(struct error){0});
    assert_non_null(index);
    input->info.watches_quotas = true;
    vec_each (function, &input->catalog->functions) {
        const char *letter = function->name ?: "";
        if (strcmp(letter, "c") == 0)
            function->name = "pthread_cond_wait";
        if (strcmp(letter, "j") == 0 || strcmp(letter, "z") == 0) {
            function->name = *letter == 'j' ? "v8::internal::Heap::CollectGarbage"
                                            : "v8::internal::ConcurrentMarking::RunMajor";
            input->catalog->modules.items[function->module].is_plumbing = true;
        }
    }
    struct cause_search *search =
        cause_search_new(index, input, catalog_text(input->catalog, "cpu-clock"));
    struct event trigger = {
        .thread = 1, .time_ns = range.start_ns, .dur_ns = range.end_ns - range.start_ns};
    struct causes causes = causes_find(search, &trigger, range);
    uint64_t total_ns = 0;
    vec_each (cause, &causes)
        total_ns += cause->dur_ns;
    assert_int_equal(total_ns, 400 * MILLISECOND);

    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    describe(out, input->catalog, &causes);
    fputs(causes.summary, out);
    fclose(out);
    causes_free(&causes);
    cause_search_free(search);
    index_free(index);
    input_close(input);
    vec_free(&file);
    return text;
}

#define THREADS "0 1 is A; 0 2 is B; 0 3 is C; 0 4 is D;"
#define assert_causes(story, expected) assert_owned_equal(causes_of(THREADS story), expected)

TEST(a_wait_is_followed_only_through_the_time_that_it_covers)
{
    assert_causes(
        "0 2 waits ms timer; 90 2 runs; 95 2 sampled mx 5; 100 1 waits mw futex L;"
        "200 2 sampled my 100; 200 2 waits mf file /d/wal; 500 2 runs; 500 1 wake 2",
        "300 disk A> B mf; 100 running A> B my; "
        "It waited 300 ms on the futex L for B (2), which was in call on /d/wal, under f.");
}

TEST(in_a_convoy_the_thread_that_kept_the_lock_is_named)
{
    /* B works at something else until 300, then queues, and is the one that wakes A. */
    assert_causes(
        "50 3 waits mq futex L; 100 1 waits mw futex L; 300 2 sampled mi 200;"
        "300 2 waits mw futex L; 490 4 sampled mh 390; 490 3 wake 4; 495 2 wake 3; 500 1 wake 2",
        "390 running A> D mh; 5 running A> C; 5 running A> B; "
        "It waited 390 ms on the futex L for D (4), which was running in h.");
}

TEST(a_lock_that_changed_hands_unseen_blames_nobody_for_the_gap)
{
    assert_causes("100 1 waits mw futex L; 110 1 owner 2; 350 1 owner 2; 450 1 owner 3; 500 1 runs",
                  "250 running A> B; 100 unknown A mw; 50 running A> C; "
                  "It waited 250 ms on the lock L for B (2), which was running.");
}

TEST(having_run_just_before_the_wake_is_no_evidence)
{
    assert_causes("0 3 waits ms timer; 0 4 waits ms timer; 100 1 waits mw futex L; 499 2 sampled "
                  "mx 399; 500 1 runs",
                  "400 unknown A mw; "
                  "It spent 400 ms blocked on the futex L in w, for a reason that is not known.");
}

TEST(a_wait_that_times_out_blames_nobody_else)
{
    assert_causes("100 1 waits mw futex L 400; 110 1 owner 2; 500 1 runs",
                  "400 sleep A mw; It spent 400 ms in a wait that timed out, in w.");
}

TEST(retries_did_not_end_in_a_timeout_if_a_wait_that_was_not_read_follows_them)
{
    assert_causes("100 1 waits mw futex L 200; 300 1 runs; 300 1 waits mw futex L 198; 498 1 runs;"
                  "498 1 blocks; 500 1 runs",
                  "398 unknown A mw; 2 unknown A; It spent 398 ms blocked on the futex L in w, for "
                  "a reason that is not known.");
}

TEST(a_runtimes_lock_has_a_holder_though_each_wait_for_it_times_out)
{
    assert_causes("100 1 waits mw futex the_GIL 200; 110 1 owner 2; 300 1 timer 0;"
                  "300 1 waits mw futex the_GIL 200; 310 1 owner 2; 500 1 timer 0",
                  "400 running A> B; It waited 400 ms on the GIL for B (2), which was running.");
}

static void assert_begins(const char *story, const char *expected)
{
    char *text = causes_of(story);
    text[strnlen(text, strlen(expected))] = '\0';
    assert_owned_equal(text, expected);
}

#define GIL_FIRST THREADS "100 1 waits mw futex the_GIL 50; 110 1 owner 2; 150 1 runs;"
#define GIL_LAST(holder) \
    "450 1 runs; 450 1 waits mw futex the_GIL 50; 460 1 owner " #holder "; 500 1 runs"

TEST(unread_waits_within_one_run_for_a_runtimes_lock_have_its_holder)
{
    assert_begins(GIL_FIRST "150 1 blocks; 300 1 runs; 300 1 blocks;" GIL_LAST(2),
                  "400 running A> B; It waited 400 ms on the GIL for B (2)");
    /* Another holder; a wait that ended early; time to do something else; a holder that waited. */
    assert_begins(GIL_FIRST "150 1 blocks;" GIL_LAST(3), "300 unknown A;");
    assert_begins(GIL_FIRST "150 1 blocks; 160 1 runs; 160 1 blocks;" GIL_LAST(2),
                  "300 unknown A;");
    assert_begins(GIL_FIRST "151 1 blocks;" GIL_LAST(2), "299 unknown A;");
    assert_begins(GIL_FIRST "150 1 blocks; 200 2 blocks; 201 2 runs;" GIL_LAST(2),
                  "300 unknown A;");
}

#define COLLECTION(rival, after)                                                            \
    THREADS                                                                                 \
    "0 3 blocks; 0 4 blocks; 0 2 blocks; 149 1 sampled mj 49; 150 1 preempted; 150 2 runs;" \
    "300 2 sampled " rival " 150; 450 2 blocks; 450 1 runs; 499 1 sampled " after " 49"

TEST(a_collection_goes_on_while_its_helpers_have_the_cpu)
{
    assert_begins(COLLECTION("tz", "mj"), "300 stopped A");
    /* Other work; a Worker's own collection; a collection that may have been over. */
    assert_begins(COLLECTION("tx", "mj"), "300 cpu_contention B;");
    assert_begins(COLLECTION("tjz", "mj"), "300 cpu_contention B;");
    assert_begins(COLLECTION("tz", "mx"), "300 cpu_contention B;");
}

TEST(a_wait_that_is_begun_again_is_the_same_wait)
{
    assert_causes("100 1 waits mw poll; 300 1 timer 0; 300 1 waits mw poll; 400 1 signal 3;"
                  "400 1 waits mw poll; 500 1 wake 2",
                  "400 running A> B; It waited 400 ms for B (2), which was running.");
}

TEST(a_broadcast_for_another_waiter_is_not_the_cause)
{
    assert_causes("50 4 waits mvc futex V; 100 1 waits mwc futex V; 300 4 wake 3; 300 1 wake 3;"
                  "300 1 waits mwc futex V; 500 1 wake 2",
                  "400 running A> B; "
                  "It waited 400 ms on the condition variable V for B (2), which was running.");
    assert_causes("100 1 waits mwc futex V; 400 1 wake 3; 400 1 waits mwc futex V; 500 1 wake 2",
                  "300 unknown A mwpthread_cond_wait; 100 running A> B; It spent 300 ms blocked on "
                  "the condition variable V in w; several threads woke it, and it is not known "
                  "which it needed.");
    assert_causes("50 4 waits mvc futex V; 100 1 waits mwc futex V; 400 4 wake 3; 500 1 wake 2",
                  "400 running A> B; "
                  "It waited 400 ms on the condition variable V for B (2), which was running.");
}

TEST(requests_in_a_row_each_wait_for_their_own_worker)
{
    assert_causes("50 2 waits mqc futex Q; 100 1 waits mwc futex V; 350 1 wake 3; 350 2 wake 1;"
                  "350 1 waits mwc futex V; 500 1 wake 2",
                  "250 running A> C; 150 running A> B; "
                  "It waited 250 ms on the condition variable V for C (3), which was running.");
}

TEST(in_a_queue_for_a_pool_the_one_ahead_is_not_the_cause)
{
    assert_causes("50 2 waits mwc futex V; 100 1 waits mwc futex V; 490 2 wake 3; 500 1 wake 2",
                  "390 running A> C; 10 running A> B; "
                  "It waited 390 ms on the condition variable V for C (3), which was running.");
}

TEST(what_a_thread_waits_for_after_it_has_answered_is_not_the_cause)
{
    assert_causes("50 2 waits mb futex Q; 100 1 waits mw futex L; 400 2 timer 0; 400 1 wake 2;"
                  "400 2 waits mb futex Q; 450 2 wake 3",
                  "300 sleep A> B mb; 100 running A; It waited 300 ms on the futex L for B (2), "
                  "which was in a wait that timed out, in b.");
}

TEST(a_holder_is_not_blamed_for_the_time_after_it_let_go)
{
    const char *expected = "350 cpu_contention B; 50 running A> B; "
                           "It spent 350 ms waiting for a CPU that B (2) had.";
#define IDLE "0 3 waits ms timer; 0 4 waits ms timer;"
    assert_causes(IDLE "100 1 waits mw futex L; 110 1 owner 2; 500 1 queued 350; 500 1 runs",
                  expected);
    assert_causes(IDLE "100 1 waits mw futex L; 150 1 watchpoint 2; 500 1 runs", expected);
}

TEST(a_thread_that_only_takes_requests_is_neither_the_cause_nor_deadlocked)
{
    assert_causes("50 2 waits mb socket; 60 2 peer 1 100; 100 1 waits ma socket; 110 1 peer 2 100",
                  "400 unknown A> program; It waited 400 ms on a socket for program (100), which "
                  "was recorded, "
                  "but it is not known which of its threads mattered.");
}

TEST(the_signal_of_a_childs_exit_names_the_child)
{
    assert_causes("0 100 is P; 100 1 waits mw child; 500 100 ends; 500 1 signal 100",
                  "400 running A> P; It waited 400 ms for P (100), which was running.");
    assert_causes("100 1 waits mw child; 500 1 signal 2",
                  "400 unknown A mw; It spent 400 ms waiting in w for a child that is not known.");
}

TEST(holders_that_take_turns_are_told_together)
{
    assert_causes("100 1 waits mw futex L; 250 2 sampled mx 150; 250 1 wake 2;"
                  "250 1 waits mw futex L; 390 3 sampled mx 140; 390 1 wake 3;"
                  "390 1 waits mw futex L; 500 4 sampled my 110; 500 1 wake 4",
                  "150 running A> B mx; 140 running A> C mx; 110 running A> D my; It waited 290 ms "
                  "on the futex L for several threads in turn, which were running in x.");
}

TEST(a_signal_or_an_interrupt_does_not_make_its_thread_the_cause)
{
    const char *expected = "400 unknown A mw; It spent 400 ms blocked on a pipe in w, for a reason "
                           "that is not known.";
    assert_causes("100 1 waits mw pipe; 500 1 signal 2", expected);
    assert_causes("100 1 waits mw pipe; 500 1 wake 0", expected);
}

TEST(an_event_loop_is_not_followed_to_its_other_clients)
{
    assert_causes("0 2 waits me poll; 100 1 waits mr socket; 350 2 wake 3; 350 2 waits me poll;"
                  "500 2 wake 4; 500 1 wake 2",
                  "250 unknown A> B me; 150 running A> B> D; "
                  "It waited 250 ms on a socket for B (2), which was idle in e.");
}

TEST(a_deadlock_gives_its_cycle)
{
    assert_causes("50 2 waits mb futex M; 60 2 owner 1; 100 1 waits ma futex L; 110 1 owner 2",
                  "400 unknown A> B> A; It waited 400 ms on the lock L for B (2), which waited on "
                  "the lock M for A (1): a deadlock.");
}

TEST(peers_that_only_seem_to_wait_for_each_other_are_no_deadlock)
{
    assert_causes("50 2 waits mb socket; 60 2 peer 1; 100 1 waits ma socket; 110 1 peer 2; 600 2 "
                  "runs; 700 1 runs",
                  "400 unknown A> B mb; It waited 400 ms on a socket for B (2), which was blocked "
                  "on a socket in b, for a reason that is not known.");
}

TEST(a_peer_that_is_not_recorded_or_is_remote_ends_the_chain)
{
    assert_causes("100 1 waits mr pipe; 110 1 peer 0 77; 500 1 runs",
                  "400 network A> stranger; "
                  "It waited 400 ms on a pipe for stranger (77), which was not recorded.");
    assert_causes("100 1 waits mr network 192.0.2.7:5432; 500 1 wake 0",
                  "400 network A mr; It spent 400 ms waiting for 192.0.2.7:5432 in r.");
}

TEST(lost_records_and_reused_ids_give_unknown)
{
    assert_causes("100 1 waits mw futex L; 300 0 lost; 500 1 wake 2",
                  "400 unknown A; It spent 400 ms in a state that was not recorded.");
    assert_causes(
        "100 1 waits mw futex L; 400 2 sampled mx 300; 400 2 ends; 450 2 is E; 500 1 wake 2",
        "350 unknown A> E; 50 running A> E; It waited 350 ms on the futex L for E (2), "
        "which was in a state that was not recorded.");
}

TEST(throttling_is_told_from_contention)
{
    assert_causes("0 3 waits ms timer; 0 4 waits ms timer; 100 1 preempted; 400 1 throttled 300; "
                  "400 1 runs; 400 1 preempted; 500 1 runs",
                  "300 throttled A; 100 cpu_contention B; "
                  "It spent 300 ms throttled by the CPU quota of /group.");
}

TEST(whatever_the_evidence_says_the_causes_add_up)
{
    static const char *const verbs[] = {"runs",
                                        "preempted",
                                        "waits mw futex L",
                                        "waits mw futex L 30",
                                        "waits mvc futex M",
                                        "waits me poll",
                                        "waits mr pipe",
                                        "waits ms timer",
                                        "sampled mx 7",
                                        "throttled 40",
                                        "wake",
                                        "signal",
                                        "watchpoint",
                                        "owner",
                                        "owner",
                                        "peer",
                                        "child",
                                        "timer"};
    for (uint64_t round = 0, seed = 1; round < 150; round++) {
        char *story;
        size_t size;
        FILE *out = open_memstream(&story, &size);
        fputs(THREADS, out);
        for (unsigned ms = 50; ms < 600; ms += (unsigned)random_below(&seed, 12)) {
            size_t verb = random_below(&seed, COUNT_OF(verbs));
            fprintf(out, "%u %d %s", ms, 1 + (int)random_below(&seed, 4), verbs[verb]);
            if (verb >= 10)
                fprintf(out, " %d %d", (int)random_below(&seed, 6), TEST_PID);
            fputc(';', out);
        }
        fclose(out);
        free(causes_of(story));
        free(story);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_is_followed_only_through_the_time_that_it_covers),
        cmocka_unit_test(in_a_convoy_the_thread_that_kept_the_lock_is_named),
        cmocka_unit_test(a_lock_that_changed_hands_unseen_blames_nobody_for_the_gap),
        cmocka_unit_test(having_run_just_before_the_wake_is_no_evidence),
        cmocka_unit_test(a_wait_that_times_out_blames_nobody_else),
        cmocka_unit_test(retries_did_not_end_in_a_timeout_if_a_wait_that_was_not_read_follows_them),
        cmocka_unit_test(a_runtimes_lock_has_a_holder_though_each_wait_for_it_times_out),
        cmocka_unit_test(unread_waits_within_one_run_for_a_runtimes_lock_have_its_holder),
        cmocka_unit_test(a_collection_goes_on_while_its_helpers_have_the_cpu),
        cmocka_unit_test(a_wait_that_is_begun_again_is_the_same_wait),
        cmocka_unit_test(a_broadcast_for_another_waiter_is_not_the_cause),
        cmocka_unit_test(requests_in_a_row_each_wait_for_their_own_worker),
        cmocka_unit_test(in_a_queue_for_a_pool_the_one_ahead_is_not_the_cause),
        cmocka_unit_test(what_a_thread_waits_for_after_it_has_answered_is_not_the_cause),
        cmocka_unit_test(a_holder_is_not_blamed_for_the_time_after_it_let_go),
        cmocka_unit_test(a_thread_that_only_takes_requests_is_neither_the_cause_nor_deadlocked),
        cmocka_unit_test(the_signal_of_a_childs_exit_names_the_child),
        cmocka_unit_test(holders_that_take_turns_are_told_together),
        cmocka_unit_test(a_signal_or_an_interrupt_does_not_make_its_thread_the_cause),
        cmocka_unit_test(an_event_loop_is_not_followed_to_its_other_clients),
        cmocka_unit_test(a_deadlock_gives_its_cycle),
        cmocka_unit_test(peers_that_only_seem_to_wait_for_each_other_are_no_deadlock),
        cmocka_unit_test(a_peer_that_is_not_recorded_or_is_remote_ends_the_chain),
        cmocka_unit_test(lost_records_and_reused_ids_give_unknown),
        cmocka_unit_test(throttling_is_told_from_contention),
        cmocka_unit_test(whatever_the_evidence_says_the_causes_add_up),
    };
    text_init();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
