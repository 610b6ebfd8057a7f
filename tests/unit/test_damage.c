/* Damage inside valid checksums and compression, which only the parsers' own checks can catch.
 * REARVIEW_MUTATIONS sets the number of files, for a longer search. */
#include "base/text.h"
#include "export/export.h"
#include "recording.h"
#include "report/report.h"
#include "unit.h"

static struct buffer example(void)
{
    static const char *const stacks[] = {"smab", "sma", "sm!?", "~ab", "~", "smrrrrw", "s"};
    struct script script = script_new(SECOND, 64 * MIB);
    uint64_t seed = 1;
    for (uint64_t ms = 0; ms < 400; ms += 4) {
        pid_t tid = TEST_PID + (pid_t)random_below(&seed, 3);
        const char *stack = stacks[random_below(&seed, COUNT_OF(stacks))];
        uint64_t choice = random_below(&seed, 12);
        if (choice == 0)
            script_thread(&script, ms, tid, "\033]0;\"\n\xe6\x97");
        else if (choice < THREAD_STATE_END)
            script_state(&script, ms, tid, choice, choice == THREAD_BLOCKED ? stack : NULL);
        else if (choice == 5)
            script_add(&script,
                       (struct event){.type = EVENT_WAIT_STACK, .time_ns = AT(ms), .tid = tid},
                       stack);
        else if (choice == 6)
            script_add(&script,
                       (struct event){.type = EVENT_LOSS,
                                      .time_ns = AT(ms),
                                      .loss.reason = "lost\033",
                                      .loss.count = 3},
                       NULL);
        else
            script_sample(&script, ms, tid, stack);
    }
    script_details(&script, 400, TEST_PID);
    struct buffer file = script_save(&script, 400 + SCRIPT_DETAILS_MS);
    script_free(&script);
    return file;
}

static void mutate(uint64_t *seed, struct buffer *bytes)
{
    static const uint64_t extremes[] = {
        0, MAX_CPUS - 1, INT32_MAX - 1, UINT32_MAX, INT64_MAX / 2 - 1, INT64_MAX, UINT64_MAX};
    size_t at = random_below(seed, bytes->count + 1), rest = bytes->count - at;
    struct buffer out = {0};
    buffer_bytes(&out, bytes->items, at);
    size_t skipped = MIN(rest, 1);
    switch (random_below(seed, 6)) {
    case 0:
        buffer_varint(&out, extremes[random_below(seed, COUNT_OF(extremes))]);
        break;
    case 1:
        buffer_bytes(&out, &(uint8_t){(uint8_t)random_next(seed)}, 1);
        break;
    case 2:
        skipped = random_below(seed, rest + 1);
        break;
    case 3:
        skipped = MIN(rest, 8);
        buffer_bytes(&out, &extremes[random_below(seed, COUNT_OF(extremes))], skipped);
        break;
    default: /* Small numbers are often valid, so they reach the analyses and exports. */
        buffer_varint(&out, random_below(seed, 10));
    }
    buffer_bytes(&out, bytes->items + at + skipped, rest - skipped);
    vec_free(bytes);
    *bytes = out;
}

static void mutate_record(void *seed, uint32_t type, struct buffer *payload)
{
    if (random_below(seed, type == RV_INFO ? 2 : 10) == 0)
        mutate(seed, payload);
}

/* Keeps the rows' framing, and gives one of them any type and any fields. */
static void mutate_row(uint64_t *seed, struct buffer *bytes)
{
    struct buffer rows = {0}, row = {0};
    for (struct cursor in = cursor_over(bytes->items, bytes->count); in.left; row.count = 0) {
        uint64_t type = cursor_varint(&in);
        struct cursor fields = cursor_sized(&in);
        buffer_bytes(&row, fields.at, fields.left);
        if (random_below(seed, 10) == 0)
            type = random_below(seed, EVENT_STORED_END + 1);
        if (random_below(seed, 20) == 0)
            mutate(seed, &row);
        buffer_varint(&rows, type);
        buffer_sized(&rows, row.items, row.count);
    }
    vec_free(&row);
    vec_free(bytes);
    *bytes = rows;
}

static void mutate_section(void *seed, uint64_t tag, struct buffer *bytes)
{
    if (tag == RV_ROWS && random_below(seed, 2))
        mutate_row(seed, bytes);
    if (random_below(seed, 10) == 0)
        mutate(seed, bytes);
}

static int write_reports(struct input *input, struct range range, FILE *out, struct error *err)
{
    (void)range;
    int result = 0;
    for (enum report_form form = REPORT_TEXT; form <= REPORT_BRIEF && result == 0; form++) {
        result = form == REPORT_TEXT ? 0 : input_rewind(input, err);
        result =
            result
                ?: report_write(input, (struct report_options){form, .by = BY_PROCESS}, out, err);
    }
    return result;
}

/* Returns whether the reader found nothing wrong. */
static bool convert(const struct buffer *file, const struct export_format *format,
                    struct range range)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct input *input = input_of(file);
    struct error err = {0};
    int result = export_write(format, input, range, out, &err);
    fclose(out);
    assert_true(result == 0 || *err.text);
    if (!format->is_binary) {
        assert_int_equal(strlen(text), size);
        assert_null(strpbrk(text, "\033\r\a\b"));
        assert_true(mbstowcs(NULL, text, 0) != (size_t)-1);
    }
    bool is_clean = result == 0 && !input->warnings.count;
    input_close(input);
    free(text);
    return is_clean;
}

TEST(every_output_survives_damaged_contents)
{
    static const struct export_format reports = {.write = write_reports};
    static const char *const exports[] = {"jsonl", "folded", "perfetto", "pprof", "svg"};
    uint64_t count = strtoull(getenv("REARVIEW_MUTATIONS") ?: "1000", NULL, 10), clean = 0;
    struct buffer file = example();
    assert_true(convert(&file, &reports, RANGE_ALL));
    for (uint64_t round = 0; round < count; round++) {
        struct buffer damaged =
            file_rewritten(&file, (struct rewrite){.record = mutate_record,
                                                   .section = mutate_section,
                                                   .context = &(uint64_t){round}});
        struct range range =
            round % 4 ? RANGE_ALL : (struct range){.start_ns = AT(90), .end_ns = AT(300)};
        clean += convert(&damaged, &reports, RANGE_ALL);
        for (size_t i = 0; i < COUNT_OF(exports); i++)
            convert(&damaged, export_format_named(exports[i]), range);
        vec_free(&damaged);
    }
    /* Both kinds must occur: damage that is caught, and damage that passes for a recording. */
    assert_in_range(clean, count / 100, count - count / 10);
    vec_free(&file);
}

int main(void)
{
    text_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_output_survives_damaged_contents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
