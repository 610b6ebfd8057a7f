/* The index, and the findings that are computed from it. */
#include "analysis/index.h"

#include <malloc.h>

#include "base/text.h"
#include "recording.h"
#include "report/report.h"
#include "source/inprocess/slice_stream.h"
#include "unit.h"

#define MS(from, to) ((struct range){AT(from), AT(to)})

struct indexed {
    struct buffer file;
    struct input *input;
    struct index *index;
};

static struct indexed open_script(struct script *script, uint64_t end_ms)
{
    struct indexed indexed = {.file = script_save(script, end_ms)};
    script_free(script);
    indexed.input = input_of(&indexed.file);
    return indexed;
}

static void build(struct indexed *indexed, const struct range *ranges, size_t count)
{
    struct error err;
    index_free(indexed->index);
    assert_int_equal(input_rewind(indexed->input, &err), 0);
    VEC(struct index_request) requests = {0};
    for (size_t i = 0; i < count; i++)
        vec_push(&requests, (struct index_request){ranges[i], 1});
    indexed->index = index_read(indexed->input, requests.items, count, &err);
    vec_free(&requests);
    assert_non_null(indexed->index);
}

static void close_indexed(struct indexed *indexed)
{
    index_free(indexed->index);
    input_close(indexed->input);
    vec_free(&indexed->file);
}

static uint32_t thread_named(const struct catalog *catalog, const char *name)
{
    uint32_t id = 1;
    while (id < catalog->threads.count && strcmp(catalog->threads.items[id].name, name) != 0)
        id++;
    assert_true(id < catalog->threads.count);
    return id;
}

static int ms_of(uint64_t time_ns)
{
    return (int)((time_ns - AT(0)) / MILLISECOND);
}

/* Gives each item as "start-end what stack", and a wake as "by THREAD@time". */
static char *story(const struct indexed *indexed, enum index_list list, const char *thread,
                   struct range range)
{
    const struct catalog *catalog = indexed->input->catalog;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    uint32_t id = list == INDEX_GPU_SLICES ? TEST_PID : thread_named(catalog, thread);
    for (struct index_walk walk = index_walk(indexed->index, list, id, range); index_next(&walk);) {
        const struct interval *at = &walk.at;
        char *stack = stack_letters(catalog, at->stack);
        fprintf(out, "%d", ms_of(at->time_ns));
        if (list != INDEX_SAMPLES)
            fprintf(out, "-%d %s", ms_of(at->time_ns + at->dur_ns),
                    list == INDEX_STATES ? state_name(at->state) : at->name);
        fprintf(out, "%s%s", at->stack ? " " : "", at->stack ? stack : "");
        const struct wait *wait = list == INDEX_STATES ? index_wait(indexed->index, at) : NULL;
        const struct clue *wake = wait && wait->wake.other.name ? &wait->wake : NULL;
        if (wake)
            fprintf(out, " by %s@%d",
                    wake->thread ? catalog->threads.items[wake->thread].name : "nobody",
                    ms_of(wake->time_ns));
        fputs("; ", out);
        free(stack);
    }
    fclose(out);
    return text;
}

static void start(struct script *script, uint64_t ms, pid_t tid, const char *name)
{
    script_thread(script, ms, tid, name);
    script_state(script, ms, tid, THREAD_RUNNING, NULL);
}

static void wake(struct script *script, uint64_t ms, pid_t tid, pid_t waker)
{
    script_add(
        script,
        (struct event){
            .type = EVENT_WAKE, .time_ns = AT(ms), .tid = tid, .wake.waker = {"waker", waker}},
        NULL);
    script_state(script, ms, tid, THREAD_RUNNING, NULL);
}

/* The client waits for the server, which waits for the disk's thread. */
static struct indexed chain(void)
{
    struct script script = script_new(10 * SECOND, 64 * MIB);
    start(&script, 0, 1, "client");
    start(&script, 0, 2, "server");
    start(&script, 0, 3, "disk");
    script_sample(&script, 50, 1, "ma");
    script_state(&script, 100, 1, THREAD_BLOCKED, "mw");
    script_sample(&script, 150, 2, "sa");
    script_state(&script, 200, 2, THREAD_BLOCKED, "sw");
    script_sample(&script, 300, 3, "d");
    wake(&script, 400, 2, 3);
    script_sample(&script, 450, 2, "sb");
    wake(&script, 500, 1, 2);
    script_state(&script, 600, 1, THREAD_PREEMPTED, NULL);
    return open_script(&script, 900);
}

TEST(any_thread_is_answered_for_and_cut_to_the_query)
{
    struct indexed indexed = chain();
    build(&indexed, &MS(40, 700), 1);
    assert_owned_equal(story(&indexed, INDEX_STATES, "client", MS(40, 700)),
                       "40-100 running; 100-500 blocked mw by server@500; 500-600 running; "
                       "600-700 preempted; ");
    assert_owned_equal(story(&indexed, INDEX_STATES, "server", MS(250, 420)),
                       "250-400 blocked sw by disk@400; 400-420 running; ");
    assert_owned_equal(story(&indexed, INDEX_STATES, "server", MS(200, 400)),
                       "200-400 blocked sw by disk@400; ");
    assert_owned_equal(story(&indexed, INDEX_SAMPLES, "server", MS(150, 450)), "150 sa; 450 sb; ");
    assert_owned_equal(story(&indexed, INDEX_SAMPLES, "server", MS(151, 449)), "");
    assert_owned_equal(story(&indexed, INDEX_STATES, "client", MS(0, 700)), "");
    close_indexed(&indexed);
}

TEST(ranges_may_overlap_and_a_wait_keeps_a_waker_that_comes_after_its_range)
{
    struct indexed indexed = chain();
    build(&indexed, (struct range[]){MS(110, 120), MS(50, 300), MS(550, 800)}, 3);
    assert_owned_equal(story(&indexed, INDEX_STATES, "client", MS(110, 120)),
                       "110-120 blocked mw by server@500; ");
    assert_owned_equal(story(&indexed, INDEX_STATES, "client", MS(90, 130)),
                       "90-100 running; 100-130 blocked mw by server@500; ");
    assert_owned_equal(story(&indexed, INDEX_STATES, "disk", MS(560, 570)), "560-570 running; ");
    assert_owned_equal(story(&indexed, INDEX_STATES, "disk", MS(400, 500)), "");
    close_indexed(&indexed);
}

TEST(a_waker_is_the_thread_that_had_its_tid_at_the_time)
{
    struct script script = script_new(10 * SECOND, 64 * MIB);
    start(&script, 0, 1, "main");
    start(&script, 0, 2, "first");
    script_state(&script, 10, 1, THREAD_BLOCKED, NULL);
    script_state(&script, 19, 2, THREAD_GONE, NULL);
    wake(&script, 20, 1, 2); /* As it exits. */
    script_state(&script, 30, 1, THREAD_BLOCKED, NULL);
    wake(&script, 500, 1, 2); /* A thread that is not recorded has the tid. */
    script_state(&script, 510, 1, THREAD_BLOCKED, NULL);
    start(&script, 520, 2, "second");
    wake(&script, 530, 1, 2);
    script_state(&script, 540, 1, THREAD_BLOCKED, NULL);
    wake(&script, 550, 1, 0);
    script_state(&script, 560, 1, THREAD_BLOCKED, NULL);
    struct indexed indexed = open_script(&script, 600);
    build(&indexed, &MS(10, 600), 1);
    assert_owned_equal(story(&indexed, INDEX_STATES, "main", MS(10, 600)),
                       "10-20 blocked by first@20; 20-30 running; "
                       "30-500 blocked by nobody@500; 500-510 running; "
                       "510-530 blocked by second@530; 530-540 running; "
                       "540-550 blocked by nobody@550; 550-560 running; 560-600 blocked; ");
    assert_owned_equal(story(&indexed, INDEX_STATES, "first", MS(10, 600)), "10-19 running; ");
    assert_owned_equal(story(&indexed, INDEX_STATES, "second", MS(10, 600)), "520-600 running; ");
    close_indexed(&indexed);
}

static bool keep_block(void *store, const struct raw_block *block)
{
    return store_keep_block(store, block);
}

/* Adds `count` slices of thread 1, back to back, that fill the span. */
static void add_slices(struct script *script, enum stored_slice_kind kind, const char *name,
                       struct range span, uint64_t count)
{
    static uint64_t streams;
    struct source_host host = {.keep_block = keep_block, .context = script->store};
    struct slice_stream stream = {&host, ++streams, kind, TEST_PID, 1, "", .name = "track"};
    struct slice_name known = {.text = (char *)name};
    uint64_t each_ns = (span.end_ns - span.start_ns) / count;
    for (uint64_t i = 0; i < count; i++) {
        slice_stream_begin(&stream, span.start_ns + i * each_ns, &known);
        slice_stream_end(&stream, span.start_ns + (i + 1) * each_ns, false);
    }
    slice_stream_close(&stream);
}

static size_t heap_bytes(void)
{
#ifdef __SANITIZE_ADDRESS__
    extern size_t __sanitizer_get_current_allocated_bytes(void);
    return __sanitizer_get_current_allocated_bytes();
#else
    return mallinfo2().uordblks + mallinfo2().hblkhd;
#endif
}

/* What freeing the index gives back. */
static size_t size_for(struct indexed *indexed, struct range range)
{
    build(indexed, &range, 1);
    size_t before = heap_bytes();
    index_free(indexed->index);
    indexed->index = NULL;
    return before - heap_bytes();
}

TEST(its_size_follows_the_range)
{
    struct script script = script_new(100 * SECOND, 64 * MIB);
    start(&script, 0, 1, "main");
    for (uint64_t ms = 1; ms < 40000; ms += 2) {
        script_sample(&script, ms, 1, "ma");
        script_state(&script, ms, 1, THREAD_BLOCKED, "mw");
        script_state(&script, ms + 1, 1, THREAD_RUNNING, NULL);
    }
    struct indexed indexed = open_script(&script, 40000);
    /* There are three items and a wait in 2 ms, and an array may be half empty. */
    const size_t step = 3 * sizeof(struct interval) + sizeof(struct wait);
    assert_in_range(size_for(&indexed, MS(0, 40000)), 20000 * step, 2 * 20000 * step);
    assert_in_range(size_for(&indexed, MS(20000, 20400)), 170 * step, 2 * 200 * step);
    close_indexed(&indexed);
}

TEST(a_flood_of_short_slices_is_only_added_up)
{
    struct script script = script_new(10 * SECOND, 64 * MIB);
    start(&script, 0, 1, "main");
    add_slices(&script, STORED_ZONE, "long", MS(0, 100), 2);
    add_slices(&script, STORED_GPU, "pass", MS(30, 70), 1);
    add_slices(&script, STORED_ZONE, "tiny", MS(101, 901), 200000);
    struct indexed indexed = open_script(&script, 1000);
    build(&indexed, &MS(20, 1000), 1);
    assert_owned_equal(story(&indexed, INDEX_SLICES, "main", MS(40, 1000)),
                       "40-50 long; 50-100 long; ");
    assert_owned_equal(story(&indexed, INDEX_GPU_SLICES, NULL, MS(20, 60)), "30-60 pass; ");
    struct slice_table zones = index_slice_table(
        indexed.index, SLICE_ZONE, thread_named(indexed.input->catalog, "main"), MS(20, 1000));
    assert_int_equal(zones.count, 2);
    assert_int_equal(zones.items[0].count, 200000);
    assert_int_equal(zones.items[0].self_ns, 800 * MILLISECOND);
    assert_int_equal(zones.items[1].self_ns, 80 * MILLISECOND);
    assert_true(size_for(&indexed, MS(20, 1000)) < 200000 / 4); /* Far less than a byte each. */
    close_indexed(&indexed);
}

static void assert_reported(struct script *script, uint64_t end_ms, const char *expected)
{
    struct indexed indexed = open_script(script, end_ms);
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct error err;
    assert_int_equal(
        report_write(indexed.input, (struct report_options){.form = REPORT_JSON}, out, &err), 0);
    fclose(out);
    if (!strstr(text, expected))
        fail_msg("%s is not in %s", expected, text);
    free(text);
    close_indexed(&indexed);
}

static void assert_verdict(struct range gpu, const char *zone, struct range wait,
                           const char *expected)
{
    struct script script = script_new(10 * SECOND, 64 * MIB);
    start(&script, 0, 1, "main");
    add_slices(&script, STORED_FRAME, "frame", MS(0, 100), 1);
    add_slices(&script, STORED_GPU, "pass", gpu, 1);
    add_slices(&script, STORED_ZONE, zone, wait, 1);
    char *field = must_format("\"waited_on\":\"%s\"", expected);
    assert_reported(&script, 200, field);
    free(field);
}

TEST(a_frame_waits_on_the_gpu_only_while_that_is_busy)
{
    struct range most = MS(10, 90), little = MS(10, 20);
    assert_verdict(most, "vkWaitForFences", most, "gpu");
    assert_verdict(most, "physics", most, "cpu");
    assert_verdict(little, "vkWaitForFences", most, "cpu");
    assert_verdict(little, "vkQueuePresentKHR", most, "display");
    assert_verdict(most, "vkQueuePresentKHR", most, "gpu");
}

TEST(frame_percentiles_are_by_nearest_rank)
{
    struct script script = script_new(100 * SECOND, 64 * MIB);
    start(&script, 0, 1, "main");
    for (uint64_t i = 0, ms = 0; i < 200; ms += i * 7 % 200 + 1, i++)
        add_slices(&script, STORED_FRAME, "frame", MS(ms, ms + i * 7 % 200 + 1), 1);
    assert_reported(&script, 30000,
                    "\"count\":200,\"total_ns\":20100000000,\"p50_ns\":100000000,"
                    "\"p90_ns\":180000000,\"p99_ns\":198000000,\"longest_ns\":200000000,");
}

int main(void)
{
    text_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_thread_is_answered_for_and_cut_to_the_query),
        cmocka_unit_test(ranges_may_overlap_and_a_wait_keeps_a_waker_that_comes_after_its_range),
        cmocka_unit_test(a_waker_is_the_thread_that_had_its_tid_at_the_time),
        cmocka_unit_test(its_size_follows_the_range),
        cmocka_unit_test(a_flood_of_short_slices_is_only_added_up),
        cmocka_unit_test(a_frame_waits_on_the_gpu_only_while_that_is_busy),
        cmocka_unit_test(frame_percentiles_are_by_nearest_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
