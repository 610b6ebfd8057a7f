/* Samples of several events with their arguments and branches, and wakes: from the store to each
 * output. */
#include "analysis/spool.h"
#include "base/text.h"
#include "export/export.h"
#include "recording.h"
#include "report/report.h"
#include "unit.h"

static int write_reports(struct input *input, struct range range, FILE *out, struct error *err)
{
    (void)range;
    int result = 0;
    for (enum report_form form = REPORT_TEXT; form <= REPORT_JSON && result == 0; form++) {
        result = form == REPORT_TEXT ? 0 : input_rewind(input, err);
        result =
            result ?: report_write(input, (struct report_options){form, .by = BY_CGROUP}, out, err);
    }
    return result;
}

/* `expected` ends with NULL. With `is_whole`, its one text is all of the output. */
static void assert_output(typeof(write_reports) *write, const char *only_event, bool is_whole,
                          const char *const *expected)
{
    struct script script = script_new(10 * SECOND, 64 * MIB);
    script_thread(&script, 0, 1, "vcpu");
    script_state(&script, 0, 1, THREAD_RUNNING, NULL);
    script_details(&script, 0, 1);
    struct buffer file = script_save(&script, SCRIPT_DETAILS_MS);
    script_free(&script);

    struct input *input = input_of(&file);
    input->only_event = only_event;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct error err;
    if (write(input, RANGE_ALL, out, &err) < 0)
        fputs(err.text, out);
    fclose(out);
    for (; *expected; expected++)
        if (is_whole ? strcmp(text, *expected) != 0 : !strstr(text, *expected))
            fail_msg("no %s in:\n%s", *expected, text);
    free(text);
    input_close(input);
    vec_free(&file);
}

#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

TEST(details_come_back_as_they_were_stored)
{
    assert_output(export_jsonl, NULL, false,
                  TEXTS("\"args\":{\"exit_reason\":12,\"error\":-5,\"reason\":\"HLT\"}",
                        "\"cgroup\":\"/machine\",\"guest\":true",
                        "\"from\":{\"function\":\"a\",\"offset\":16,",
                        "\"mispredicted\":true,\"cycles\":7,\"counters\":3}",
                        "\"to\":{\"function\":\"[unknown]\"",
                        "\"woken_by\":{\"tid\":77,\"name\":\"waker\"}"));
}

TEST(the_report_has_a_section_for_each)
{
    assert_output(write_reports, NULL, false,
                  TEXTS("8 samples of 4 events", "2       101  page-faults    99% f",
                        "%         2  /machine",
                        "{\"reason\":\"HLT\",\"count\":1,\"ended\":1,\"total_ns\":3000000,",
                        "{\"reason\":\"reason 30\",\"count\":1,\"ended\":1,\"total_ns\":1000000,",
                        "In a guest: 50.0% (1 of 2)", "2   66.7%         1  a+0x10 -> b\n",
                        "Mispredicted branches (33.3% of all)", "woken by waker (77)\n"));
}

static int write_folded(struct input *input, struct range range, FILE *out, struct error *err)
{
    return export_write(export_format_named("folded"), input, range, out, err);
}

TEST(stacks_are_of_one_event)
{
    assert_output(write_folded, NULL, true, TEXTS("m;a 2\n"));
    assert_output(write_folded, "page-faults", true, TEXTS("m;f 100\nm;g 1\n"));
    assert_output(export_jsonl, "cycles", false,
                  TEXTS("no samples of 'cycles'; it has cpu-clock, "));
}

static void check_next(void *context, const struct event *event)
{
    uint64_t *next = context;
    assert_int_equal(event->sample.args.items[0].value, *next);
    assert_int_equal(strtoull(event->sample.args.items[1].text, NULL, 10), *next);
    assert_int_equal(event->sample.branches[0].cycles, (*next)++);
}

TEST(a_long_spool_keeps_details_in_a_file)
{
    struct spool *spool = spool_new();
    uint64_t count = 50000, next = 0;
    for (uint32_t i = 0; i < count; i++) {
        char text[16];
        snprintf(text, sizeof text, "%u", i);
        struct arg args[] = {{.value = i}, {.kind = ARG_TEXT, .text = text}};
        spool_append(spool, &(struct event){.type = EVENT_SAMPLE,
                                            .sample.args = {args, 2},
                                            .sample.branches = &(struct branch){.cycles = i},
                                            .sample.branch_count = 1});
    }
    struct error err;
    assert_int_equal(spool_replay(spool, (struct sink){check_next, &next}, &err), 0);
    assert_int_equal(next, count);
    spool_free(spool);
}

int main(void)
{
    text_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(details_come_back_as_they_were_stored),
        cmocka_unit_test(the_report_has_a_section_for_each),
        cmocka_unit_test(stacks_are_of_one_event),
        cmocka_unit_test(a_long_spool_keeps_details_in_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
